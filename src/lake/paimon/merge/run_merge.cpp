// Merges in rounds. Of the runs' chunks, one ends first. No later chunk has a key up to that end, so a round takes
// those keys from all runs, and has each key's whole history:
//
//   run 0   1 3 4 7 | 9      the round stages 1 3 4 7, 2 3 7 and 4,
//   run 1   2 3 7   |        sorts their keys,
//   run 2   4       | 8 12   and has the engine choose among the records of 3, of 4 and of 7
#include "lake/paimon/merge/run_merge.hpp"

#include "duckdb/common/vector_operations/vector_operations.hpp"
#include "lake/files/storage.hpp"

#include <bit>
#include <list>

namespace keyjoin {
namespace {

template <class T>
void StageValues(const UnifiedVectorFormat &source, idx_t first, idx_t count, Vector &target, idx_t offset) {
	const auto *from = UnifiedVectorFormat::GetDataUnsafe<T>(source);
	auto *to = FlatVector::GetDataUnsafe<T>(target) + offset;
	if (!source.sel->IsSet()) {
		std::copy_n(from + first, count, to);
		return;
	}
	for (idx_t i = 0; i < count; i++) {
		to[i] = from[source.sel->get_index(first + i)];
	}
}

//! Unlike DuckDB's copy, it leaves strings where they are: a run's chunk lasts until the round's rows are out.
void StageColumn(Vector &source, idx_t first, idx_t count, Vector &target, idx_t offset) {
	const auto type = source.GetType().InternalType();
	const auto width = source.GetType().IsNested() ? 0 : GetTypeIdSize(type);
	if (width != sizeof(int32_t) && width != sizeof(int64_t) && type != PhysicalType::VARCHAR) {
		return VectorOperations::Copy(source, target, first + count, first, offset);
	}
	UnifiedVectorFormat format;
	source.ToUnifiedFormat(first + count, format);
	if (type == PhysicalType::VARCHAR) {
		StageValues<string_t>(format, first, count, target, offset);
		StringVector::AddHeapReference(target, source);
	} else if (width == sizeof(int64_t)) {
		StageValues<int64_t>(format, first, count, target, offset);
	} else {
		StageValues<int32_t>(format, first, count, target, offset);
	}
	for (idx_t i = 0; i < count && !format.validity.AllValid(); i++) {
		if (!format.validity.RowIsValidUnsafe(format.sel->get_index(first + i))) {
			FlatVector::Validity(target).SetInvalid(offset + i);
		}
	}
}

class RunMerge : public RowCursor {
public:
	RunMerge(ClientContext &context, string table, MergeRules rules_p, vector<vector<SortedFile>> files)
	    : context(context), table(std::move(table)), rules(std::move(rules_p)),
	      chosen(rules.engine->ChoosesWholeRecords() ? 1 : rules.wanted_count), row(chosen.size()) {
		for (auto &of_run : files) {
			runs.emplace_back(rules, std::move(of_run));
		}
		auto types = TypesOf(rules.fields);
		types.resize(rules.wanted_count);
		output.InitializeEmpty(types);
	}

	optional_ptr<DataChunk> Next() override {
		if (emitted == row_count) {
			runs.remove_if([](auto &run) { return !run.Fill(); });
			if (runs.empty()) {
				return nullptr;
			}
			StageRound();
			SortKeys();
			Reading(table, [&] { ChooseRows(); });
		}
		output.SetCardinality(std::min<idx_t>(row_count - emitted, STANDARD_VECTOR_SIZE));
		for (idx_t column = 0; column < output.ColumnCount() && output.size() > 0; column++) {
			const SelectionVector records(&chosen[chosen.size() == 1 ? 0 : column][emitted]);
			output.data[column].Slice(staged.columns.data[column], records, output.size());
		}
		emitted += output.size();
		return &output;
	}

private:
	void StageRound() {
		const auto last =
		    std::ranges::min_element(runs, std::less(), [](auto &run) { return run.pending.back(); })->pending.back();
		run_ends.clear();
		idx_t total = 0;
		for (auto &run : runs) {
			total += static_cast<idx_t>(std::ranges::upper_bound(run.pending, last, std::less()) - run.pending.begin());
			run_ends.push_back(total);
		}
		MakeRoom(total);
		idx_t offset = 0;
		auto end = run_ends.begin();
		for (auto &run : runs) {
			StageFrom(run, *end - offset, offset);
			offset = *end++;
		}
		staged.kinds = FlatVector::GetData<int8_t>(staged.columns.data[rules.kind_column]);
		sequence_numbers = FlatVector::GetData<int64_t>(staged.columns.data[rules.sequence_number_column]);
	}

	void MakeRoom(idx_t record_count) {
		if (record_count >= capacity) {
			capacity = std::bit_ceil(std::max<idx_t>(record_count + 1, STANDARD_VECTOR_SIZE));
			staged.columns.Destroy();
			staged.columns.Initialize(context, TypesOf(rules.fields), capacity);
			for (auto &of_column : chosen) {
				of_column.resize(capacity);
			}
		}
		staged.columns.Reset();
		staged.columns.SetCardinality(record_count + 1);
		for (auto &column : staged.columns.data) {
			FlatVector::SetNull(column, record_count, true);
		}
		keys.resize(record_count);
	}

	void StageFrom(SortedRunReader &run, idx_t count, idx_t offset) {
		for (idx_t column = 0; column < rules.fields.size() && count > 0; column++) {
			StageColumn(run.chunk->data[column], run.chunk->size() - run.pending.size(), count,
			            staged.columns.data[column], offset);
		}
		for (idx_t i = 0; i < count; i++) {
			keys[offset + i] = run.pending[i];
			keys[offset + i].record = static_cast<RecordId>(offset + i);
		}
		run.pending = run.pending.subspan(count);
	}

	//! Each run's keys are sorted already, so neighbouring runs are merged in pairs until one is left.
	void SortKeys() {
		spare_keys.resize(keys.size());
		for (; run_ends.size() > 1; keys.swap(spare_keys)) {
			const auto *first = keys.data();
			idx_t start = 0;
			for (idx_t left = 0; left < run_ends.size(); left += 2) {
				const auto middle = run_ends[left];
				const auto end = run_ends[std::min<idx_t>(left + 1, run_ends.size() - 1)];
				std::merge(first + start, first + middle, first + middle, first + end, spare_keys.data() + start);
				start = run_ends[left / 2] = end;
			}
			run_ends.resize((run_ends.size() + 1) / 2);
		}
	}

	void ChooseRows() {
		rules.sequence.Start(staged.columns);
		rules.engine->Start(staged);
		emitted = row_count = 0;
		for (idx_t first = 0, end = 1; first < keys.size(); first = end++) {
			while (end < keys.size() && keys[end] == keys[first]) {
				end++;
			}
			if (end - first > 1) {
				MergeKeyOf(std::span(keys).subspan(first, end - first));
				continue;
			}
			for (auto &of_column : chosen) {
				of_column[row_count] = keys[first].record;
			}
			row_count += IsRetraction(staged.kinds[keys[first].record]) ? 0 : 1;
		}
	}

	void MergeKeyOf(std::span<const MergeKey> equal_keys) {
		history.clear();
		for (auto &key : equal_keys) {
			history.push_back(key.record);
		}
		std::ranges::sort(history, std::less(), [&](RecordId record) {
			return std::tuple(rules.sequence[record], sequence_numbers[record], !IsRetraction(staged.kinds[record]));
		});
		if (rules.engine->Merge(staged, history, row)) {
			for (idx_t column = 0; column < row.size(); column++) {
				chosen[column][row_count] = row[column];
			}
			row_count++;
		}
	}

	ClientContext &context;
	const string table;
	MergeRules rules;
	std::list<SortedRunReader> runs;

	StagedRecords staged;
	idx_t capacity = 0;
	const int64_t *sequence_numbers = nullptr;
	//! Where each run's part of the staged records ends.
	unsafe_vector<idx_t> run_ends;
	unsafe_vector<MergeKey> keys;
	unsafe_vector<MergeKey> spare_keys;

	//! For each column, or for all at once: the record that gives each of the round's rows its value.
	unsafe_vector<unsafe_vector<RecordId>> chosen;
	unsafe_vector<RecordId> history;
	unsafe_vector<RecordId> row;
	idx_t row_count = 0;
	idx_t emitted = 0;
	DataChunk output;
};

} // namespace

unique_ptr<RowCursor> MergeRuns(ClientContext &context, string table, MergeRules rules,
                                vector<vector<SortedFile>> runs) {
	return make_uniq<RunMerge>(context, std::move(table), std::move(rules), std::move(runs));
}

} // namespace keyjoin
