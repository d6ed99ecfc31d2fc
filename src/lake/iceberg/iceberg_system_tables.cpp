#include "lake/iceberg/iceberg_table.hpp"
#include "lake/system_table.hpp"

namespace keyjoin {

static shared_ptr<const LakeTable> IcebergSnapshots(const shared_ptr<const IcebergTable> &table) {
	using enum LogicalTypeId;
	const Columns columns {{"committed_at", TIMESTAMP_TZ}, {"snapshot_id", BIGINT}, {"parent_id", BIGINT},
	                       {"sequence_number", BIGINT},    {"operation", VARCHAR},  {"manifest_list", VARCHAR},
	                       {"summary", TextMapType()}};
	return SystemTable(table->name, columns, [table](ScanContext &) {
		return [table](ValueRows &rows) {
			for (auto &snapshot : table->metadata->snapshots) {
				vector<pair<string, string>> summary;
				std::ranges::copy_if(snapshot.summary, std::back_inserter(summary),
				                     [](auto &entry) { return entry.first != "operation"; });
				const auto text_or_null = [](const string &text) {
					return text.empty() ? Value() : Value(text);
				};
				rows.push_back({InstantOfMillis(snapshot.timestamp_ms), Value::BIGINT(snapshot.id),
				                ValueOrNull(snapshot.parent_id), Value::BIGINT(snapshot.sequence_number),
				                text_or_null(snapshot.Summary("operation")), text_or_null(snapshot.manifest_list),
				                TextMapValue(summary)});
			}
			return false;
		};
	});
}

static Value DescribePartition(const IcebergTable &table, const IcebergPartition &partition) {
	vector<Value> names;
	vector<Value> values;
	auto &fields = table.metadata->specs.at(partition.spec_id).fields;
	for (idx_t i = 0; i < fields.size(); i++) {
		auto &value = partition.values[i];
		const bool is_day = fields[i].transform == PartitionField::DAY && !value.IsNull();
		names.emplace_back(fields[i].name);
		values.push_back(
		    (is_day ? Value::DATE(date_t(IntegerValue::Get(value))) : value).DefaultCastAs(LogicalType::VARCHAR));
	}
	return Value::MAP(LogicalType::VARCHAR, LogicalType::VARCHAR, std::move(names), std::move(values));
}

using EntryRows = std::function<void(ClientContext &, const IcebergEntry &, ValueRows &)>;

//! A batch of rows for each manifest.
static std::function<RowBatches(ScanContext &)> RowsOfEntries(const shared_ptr<const IcebergTable> &table,
                                                              bool wants_data_files, const EntryRows &add_rows) {
	return [=](ScanContext &scan) {
		static const ScanFilter NO_FILTER;
		const auto reader = make_shared_ptr<ManifestReader>(scan, *table->metadata, table->schema, NO_FILTER);
		const auto manifests = make_shared_ptr<vector<IcebergManifest>>(table->snapshot ? reader->List(*table->snapshot)
		                                                                                : vector<IcebergManifest>());
		std::erase_if(*manifests, [&](auto &manifest) { return !wants_data_files && !manifest.holds_deletes; });
		return [=, &scan](ValueRows &rows) {
			if (!manifests->empty()) {
				reader->ForEachFile(manifests->back(),
				                    [&](const IcebergEntry &entry) { add_rows(scan.client, entry, rows); });
				manifests->pop_back();
			}
			return !manifests->empty();
		};
	};
}

static shared_ptr<const LakeTable> IcebergFiles(const shared_ptr<const IcebergTable> &table) {
	using enum LogicalTypeId;
	const Columns columns {{"content", INTEGER},
	                       {"file_path", VARCHAR},
	                       {"file_format", VARCHAR},
	                       {"spec_id", INTEGER},
	                       {"partition", TextMapType()},
	                       {"record_count", BIGINT},
	                       {"file_size_in_bytes", BIGINT},
	                       {"sequence_number", BIGINT},
	                       {"equality_ids", LogicalType::LIST(INTEGER)},
	                       {"referenced_data_file", VARCHAR}};
	const auto add_row = [table](ClientContext &, const IcebergEntry &entry, ValueRows &rows) {
		rows.push_back({Value::INTEGER(entry.content), string(entry.path), StringUtil::Upper(string(entry.format)),
		                Value::INTEGER(entry.partition.spec_id), DescribePartition(*table, entry.partition),
		                Value::UBIGINT(entry.record_count), Value::UBIGINT(entry.size_bytes),
		                Value::BIGINT(entry.sequence_number), entry.file.Get(135, "equality_ids").ToValue(),
		                entry.file.Get(143, "referenced_data_file").ToValue()});
	};
	return SystemTable(table->name, columns, RowsOfEntries(table, true, add_row));
}

static shared_ptr<const LakeTable> IcebergPositionDeletes(const shared_ptr<const IcebergTable> &table) {
	using enum LogicalTypeId;
	const Columns columns {{"file_path", VARCHAR},
	                       {"pos", BIGINT},
	                       {"partition", TextMapType()},
	                       {"spec_id", INTEGER},
	                       {"delete_file_path", VARCHAR}};
	const auto add_rows = [table](ClientContext &context, const IcebergEntry &entry, ValueRows &rows) {
		if (entry.content != IcebergEntry::POSITION_DELETES) {
			return;
		}
		const auto partition = DescribePartition(*table, entry.partition);
		const Value delete_file {string(entry.path)};
		for (auto &[data_file, positions] : ReadPositionDeletes(context, *table, IcebergDeleteFile(entry))) {
			const Value path(data_file);
			for (auto position : positions.ToList()) {
				rows.push_back(
				    {path, Value::UBIGINT(position), partition, Value::INTEGER(entry.partition.spec_id), delete_file});
			}
		}
	};
	return SystemTable(table->name, columns, RowsOfEntries(table, false, add_rows));
}

shared_ptr<const LakeTable> IcebergSystemTable(const shared_ptr<const IcebergTable> &table,
                                               const TableLocation &location) {
	RequireAtMostOne(table->name, {{"$" + location.system_table, true},
	                               {"files", table->file_scope.has_value()},
	                               {"incremental_from", table->appends.has_value()}});
	if (location.system_table == "snapshots") {
		return IcebergSnapshots(table);
	}
	return location.system_table == "files" ? IcebergFiles(table) : IcebergPositionDeletes(table);
}

} // namespace keyjoin
