#include "lake/hive/hive_table.hpp"

#include <array>
#include <ranges>

namespace keyjoin {
namespace {

//! The columns that wrap each row of a full ACID table, in their order in the file.
enum EventColumn : uint8_t { OPERATION, ORIGINAL_WRITE, BUCKET, ROW_NUMBER, CURRENT_WRITE };
constexpr int64_t INSERT_OPERATION = 0;

//! Its first write, its bucket, and its number there.
using RowIdentity = std::array<int64_t, 3>;
using DeletedRows = vector<RowIdentity>;

vector<Field> EventFields() {
	vector<Field> fields;
	for (const auto *name : {"operation", "originalTransaction", "bucket", "rowId", "currentTransaction"}) {
		fields.push_back(Field::Of(name, LogicalType::BIGINT, ACID_ROW_ID + 1 + static_cast<FieldId>(fields.size())));
	}
	return fields;
}

unique_ptr<FileReader> WithEventIds(unique_ptr<FileReader> file) {
	if (!HoldsAcidEvents(file->schema)) {
		Reading(file->path, [] { throw BadRecord("it lacks the columns of a transactional file"); });
	}
	file->schema.TakeIdsByPosition(Field::Struct(EventFields()));
	return file;
}

//! The last columns of a chunk, which are the `EventFields`.
class Events {
public:
	explicit Events(DataChunk &chunk) {
		for (idx_t i = 0; i < ACID_EVENT_COLUMNS; i++) {
			auto &column = chunk.data[chunk.ColumnCount() - ACID_EVENT_COLUMNS + i];
			column.Flatten(chunk.size());
			columns.at(i) = FlatVector::GetData<int64_t>(column);
		}
	}
	int64_t At(EventColumn column, idx_t row) const {
		return columns.at(column)[row];
	}
	RowIdentity Identity(idx_t row) const {
		return {At(ORIGINAL_WRITE, row), At(BUCKET, row), At(ROW_NUMBER, row)};
	}

private:
	std::array<const int64_t *, ACID_EVENT_COLUMNS> columns {};
};

shared_ptr<const DeletedRows> ReadDeleteDeltas(ClientContext &context, const HiveRange &range) {
	auto deleted = make_shared_ptr<DeletedRows>();
	for (auto &file : range.deletes->files) {
		const auto cursor = ScanFile(WithEventIds(OpenAcidFile(context, file)), RowRequest::Of(EventFields()));
		while (auto chunk = cursor->Next()) {
			const Events events(*chunk);
			for (idx_t row = 0; row < chunk->size(); row++) {
				if (range.snapshot->writes.Has(events.At(CURRENT_WRITE, row))) {
					deleted->push_back(events.Identity(row));
				}
			}
		}
	}
	std::ranges::sort(*deleted);
	return deleted;
}

class AcidCursor : public RowCursor {
public:
	AcidCursor(ScanContext &scan, const HiveTable &table, const HiveRange &range, RowRequest request)
	    : range(range), wanted(request.fields), deleted(scan.loaded.Get(range.deletes->partition_location, [&] {
		      return ReadDeleteDeltas(scan.client, range);
	      })) {
		output.InitializeEmpty(TypesOf(wanted));
		// The identity's place is held by a column that is neither filtered nor kept.
		for (idx_t i = 0; i < wanted.size(); i++) {
			if (wanted[i].id == ACID_ROW_ID) {
				request.fields[i] = Field::Of("", LogicalType::BIGINT, ROW_POSITION_ID);
				request.filters.erase(i);
			}
		}
		auto events = EventFields();
		FileFacts facts {.constants = *range.constants, .has_legacy_time = true};
		auto file = OpenAcidFile(scan.client, range.file);
		if (const auto &original = range.original; original && !HoldsAcidEvents(file->schema)) {
			file = OpenHiveFile(scan.client, range.file.path, *range.storage, table.data_columns);
			facts.constants[events[OPERATION].id] = Value::BIGINT(INSERT_OPERATION);
			facts.constants[events[ORIGINAL_WRITE].id] = facts.constants[events[CURRENT_WRITE].id] =
			    Value::BIGINT(original->write_id);
			facts.constants[events[BUCKET].id] = Value::BIGINT(original->bucket_property.value_or(0));
			events[ROW_NUMBER].id = ROW_POSITION_ID;
			if (!deleted->empty() || std::ranges::count(wanted, ACID_ROW_ID, &Field::id) > 0) {
				if (!original->bucket_property) {
					Reading(file->path,
					        [] { throw Unreadable("a name that tells no bucket, in a transactional table"); });
				}
				first_row_number = RowsBefore(scan, *original->bucket_files);
			}
		} else {
			file = WithEventIds(std::move(file));
			auto &columns = file->schema.children;
			Field row {.children = {columns.begin() + ACID_EVENT_COLUMNS, columns.end()}};
			MatchHiveColumns(row, *range.storage, table.data_columns);
			std::ranges::move(row.children, columns.begin() + ACID_EVENT_COLUMNS);
		}
		std::ranges::move(events, std::back_inserter(request.fields));
		rows = ScanFile(std::move(file), request, facts);
	}

	optional_ptr<DataChunk> Next() override {
		auto chunk = rows->Next();
		output.SetCardinality(0);
		if (!chunk || chunk->size() == 0) {
			return chunk ? &output : nullptr;
		}
		const Events events(*chunk);
		SelectionVector kept(chunk->size());
		identities.clear();
		for (idx_t row = 0; row < chunk->size(); row++) {
			if (events.At(OPERATION, row) != INSERT_OPERATION) {
				Reading(range.file.path, [] { throw Unreadable("updates in place, as Hive wrote them before 3.0"); });
			}
			auto identity = events.Identity(row);
			identity[2] += first_row_number;
			if (range.snapshot->writes.Has(events.At(CURRENT_WRITE, row)) &&
			    !std::ranges::binary_search(*deleted, identity)) {
				kept.set_index(identities.size(), row);
				identities.push_back(identity);
			}
		}
		output.SetCardinality(identities.size());
		for (idx_t i = 0; i < wanted.size(); i++) {
			wanted[i].id == ACID_ROW_ID ? output.data[i].Reference(IdentityColumn(wanted[i].type))
			                            : output.data[i].Slice(chunk->data[i], kept, output.size());
		}
		return &output;
	}

private:
	int64_t RowsBefore(ScanContext &scan, const vector<string> &bucket_files) const {
		idx_t count = 0;
		for (auto file = bucket_files.begin(); *file != range.file.path; file++) {
			count +=
			    scan.loaded.Get("rows in " + *file, [&] { return OpenOrc(scan.client, *file)->row_count.value(); });
		}
		return static_cast<int64_t>(count);
	}

	Vector IdentityColumn(const LogicalType &type) const {
		Vector column(type);
		auto &parts = StructVector::GetEntries(column);
		for (idx_t row = 0; row < identities.size(); row++) {
			FlatVector::GetData<int64_t>(*parts[0])[row] = identities[row][0];
			FlatVector::GetData<int32_t>(*parts[1])[row] = static_cast<int32_t>(identities[row][1]);
			FlatVector::GetData<int64_t>(*parts[2])[row] = identities[row][2];
		}
		return column;
	}

	const HiveRange &range;
	vector<Field> wanted;
	shared_ptr<const DeletedRows> deleted;
	int64_t first_row_number = 0;
	unique_ptr<RowCursor> rows;
	vector<RowIdentity> identities;
	DataChunk output;
};

} // namespace

unique_ptr<FileReader> OpenAcidFile(ClientContext &context, const AcidFile &file) {
	return OpenOrc(context, file.path, {"row", file.valid_bytes});
}

bool HoldsAcidEvents(const Field &schema) {
	return std::ranges::equal(schema.children | std::views::take(ACID_EVENT_COLUMNS), EventFields(), EqualsIgnoringCase,
	                          &Field::name, &Field::name);
}

unique_ptr<RowCursor> ReadAcidFile(ScanContext &scan, const HiveTable &table, const HiveRange &range,
                                   const RowRequest &rows) {
	return make_uniq<AcidCursor>(scan, table, range, rows);
}

} // namespace keyjoin
