#include "lake/hudi/log_merge.hpp"

#include "formats/text_values.hpp"
#include "lake/files/chunk_rows.hpp"
#include "lake/hudi/log_rows.hpp"
#include "lake/hudi/merge_columns.hpp"

namespace keyjoin {

namespace {

class LogMerge : public RowCursor {
public:
	LogMerge(ClientContext &context, const HudiDefinition &table, const HudiRange &range,
	         const vector<HudiLogBlock> &blocks, const RowRequest &request)
	    : context(context), table(table), range(range), columns(table, request.fields),
	      ignores_nulls(table.config.merge.ignores_nulls),
	      combines_rows(ignores_nulls || std::ranges::any_of(blocks, &HudiLogBlock::is_partial)),
	      index(context, combines_rows), rows(request.fields, table.config.merge) {
		for (auto &block : blocks) {
			Reading(block.path, [&] { block.type == HudiLogBlock::DELETES ? AddDeletes(block) : AddRecords(block); });
		}
		if (!range.base_file.empty()) {
			base = ScanHudiBase(context, table, range, columns.BaseRequest(request, combines_rows));
		}
	}

	optional_ptr<DataChunk> Next() override {
		if (recipes.empty() && base) {
			if (auto chunk = base->Next()) {
				Reading(range.base_file, [&] { TakeOutChanged(*chunk); });
				return chunk;
			}
			base.reset();
		}
		for (; !base && next_entry < index.entries.size() && recipes.size() < STANDARD_VECTOR_SIZE; next_entry++) {
			if (auto &entry = index.entries[next_entry]; !entry.is_in_base && !entry.IsDelete()) {
				recipes.push_back({entry.first_row});
			}
		}
		return recipes.empty() ? nullptr : &rows.Assemble(index, std::exchange(recipes, {}));
	}

private:
	template <class VISIT>
	void ForEachChunk(RowCursor &cursor, VISIT visit) {
		while (auto chunk = cursor.Next()) {
			if (context.interrupted) {
				throw InterruptException();
			}
			if (chunk->size() > 0) {
				visit(*chunk);
			}
		}
	}

	//! Hudi's default ordering value, which stands for none, is NULL or the integer 0.
	bool DeletesInAnyCase(std::span<Vector> ordering, idx_t row) const {
		return table.config.merge.orders_only_values || ordering.empty() || FlatVector::IsNull(ordering[0], row) ||
		       (ordering.size() == 1 && ordering[0].GetType().id() == LogicalTypeId::INTEGER &&
		        FlatVector::GetData<int32_t>(ordering[0])[row] == 0);
	}

	void AddDeletes(const HudiLogBlock &block) {
		ForEachChunk(*OpenLogDeletes(context, block, table.schema, columns.ordering), [&](DataChunk &chunk) {
			const auto ordering = std::span(chunk.data).subspan(1);
			auto orders = SortKeysOf(ordering, chunk.size());
			for (idx_t row = 0; row < chunk.size(); row++) {
				index.AddDelete(FlatVector::GetData<string_t>(chunk.data[0])[row],
				                DeletesInAnyCase(ordering, row) ? "" : FlatVector::GetData<string_t>(orders)[row]);
			}
		});
	}

	void AddRecords(const HudiLogBlock &block) {
		auto file = OpenLogRecords(context, block);
		const auto is_lacking = [&](const Field &column) {
			return block.is_partial && !file->schema.Find(column.name);
		};
		vector<bool> lacks;
		std::ranges::transform(columns.fields, std::back_inserter(lacks), is_lacking);
		const bool is_ordered = std::ranges::none_of(columns.ordering, is_lacking);
		const auto records = ScanHudiFile(std::move(file), table, range, RowRequest::Of(columns.fields));
		ForEachChunk(*records, [&](DataChunk &chunk) {
			auto keys = columns.KeysOf(chunk);
			auto ordering = is_ordered ? columns.OrderingOf(chunk) : vector<Vector>();
			auto orders = SortKeysOf(ordering, chunk.size());
			const auto is_delete = columns.MarksDelete(chunk);
			const auto first_row = rows.Append(chunk, lacks);
			for (sel_t row = 0; row < chunk.size(); row++) {
				if (FlatVector::IsNull(keys, row)) {
					throw BadRecord("a log record has no key");
				}
				const auto key = FlatVector::GetData<string_t>(keys)[row];
				const auto order = FlatVector::GetData<string_t>(orders)[row];
				is_delete[row] ? index.AddDelete(key, DeletesInAnyCase(ordering, row) ? "" : order)
				               : index.AddRecord(key, order, first_row + row);
			}
		});
	}

	//! Leaves the base file's rows that stay as they are, and notes a recipe for each of the others that lives on.
	void TakeOutChanged(DataChunk &chunk) {
		if (chunk.size() == 0) {
			return;
		}
		vector<pair<sel_t, HudiLogIndex::Entry *>> matches;
		auto keys = columns.KeysOf(chunk);
		index.Match(keys, chunk.size(), matches);
		if (matches.empty()) {
			return;
		}
		SelectionVector matched_rows(matches.size());
		std::ranges::transform(matches, matched_rows.data(), [](auto &match) { return match.first; });
		DataChunk matched;
		matched.InitializeEmpty(chunk.GetTypes());
		matched.Slice(chunk, matched_rows, matches.size());
		auto ordering = columns.OrderingOf(matched);
		auto orders = SortKeysOf(ordering, matches.size());
		const auto first_base_row = combines_rows ? rows.Append(matched, {}) : 0;

		std::vector<bool> is_changed(chunk.size());
		for (sel_t i = 0; i < matches.size(); i++) {
			auto &[row, entry] = matches[i];
			entry->is_in_base = true;
			const bool log_wins = HudiLogIndex::Wins(entry->order, FlatVector::GetData<string_t>(orders)[i]);
			is_changed[row] = log_wins || (ignores_nulls && !entry->IsDelete());
			if (is_changed[row] && !entry->IsDelete()) {
				recipes.push_back(
				    {entry->first_row, combines_rows ? first_base_row + i : HudiLogIndex::NO_ROW, !log_wins});
			}
		}
		KeepRows(chunk, [&](idx_t row) { return !is_changed[row]; });
	}

	ClientContext &context;
	const HudiDefinition &table;
	const HudiRange &range;
	const HudiMergeColumns columns;
	const bool ignores_nulls;
	//! Whether a row can have columns from several records.
	const bool combines_rows;
	HudiLogIndex index;
	HudiLogRows rows;
	unique_ptr<RowCursor> base;
	//! The rows to give next.
	std::vector<HudiLogRows::Recipe> recipes;
	//! After the base file come the keys that it lacks.
	idx_t next_entry = 0;
};

} // namespace

unique_ptr<RowCursor> MergeHudiLogs(ClientContext &context, const HudiDefinition &table, const HudiRange &range,
                                    const vector<HudiLogBlock> &blocks, const RowRequest &rows) {
	return Reading(table.location.DisplayName(),
	               [&] { return make_uniq<LogMerge>(context, table, range, blocks, rows); });
}

} // namespace keyjoin
