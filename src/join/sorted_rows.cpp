#include "join/build_side.hpp"

#include "duckdb/function/create_sort_key.hpp"

#include <ranges>

namespace keyjoin {

namespace {

//! One chunk's keys, as the bytes by which DuckDB's sort has ordered them.
class SortKeys {
public:
	SortKeys(ClientContext &context, const JoinSpec &spec, unique_ptr<Expression> JoinCondition::*side)
	    : evaluator(context, spec.keys, side),
	      modifiers(spec.keys.size(), {SortedRows::ORDER, SortedRows::NULL_ORDER}) {
		bytes.Initialize(context, {LogicalType::BLOB});
	}

	//! Returns the keys' values.
	DataChunk &Encode(DataChunk &rows) {
		auto &values = evaluator.Evaluate(rows);
		bytes.Reset();
		CreateSortKeyHelpers::CreateSortKey(values, modifiers, bytes.data[0]);
		bytes.data[0].Flatten(rows.size());
		keys = FlatVector::GetData<string_t>(bytes.data[0]);
		return values;
	}

	const string_t &operator[](idx_t row) const {
		return keys[row];
	}

private:
	Evaluator evaluator;
	const vector<OrderModifiers> modifiers;
	DataChunk bytes;
	const string_t *keys = nullptr;
};

//! Holds one block at a time, so one key may have any number of rows on either side.
class MergeFinder : public CandidateFinder {
public:
	MergeFinder(ClientContext &context, BuildSide &side)
	    : side(side), probe_keys(context, side.spec, &JoinCondition::left),
	      build_keys(context, side.spec, &JoinCondition::right) {
		rows.Initialize(context, side.spec.build_types);
	}

	void Start(DataChunk &probe) override {
		unmatchable = side.spec.Unmatchable(probe_keys.Encode(probe));
		probe_count = static_cast<sel_t>(probe.size());
		probe_row = 0;
		block = first_block = FirstBlockReaching(probe_keys[0], first_block);
		last_keys.erase(last_keys.begin(), last_keys.lower_bound(first_block));
	}

	bool Next(Candidates &candidates) override {
		while (probe_row < probe_count && unmatchable[probe_row]) {
			probe_row++;
		}
		if (probe_row == probe_count) {
			return false;
		}
		block = FirstBlockReaching(probe_keys[probe_row], block);
		if (block == side.block_count) {
			return false;
		}
		Load(block);
		candidates.rows = rows;
		candidates.matched = side.MatchedFlags(block++);
		Merge(candidates);
		return true;
	}

private:
	void Merge(Candidates &candidates) {
		auto &last_key = build_keys[rows.size() - 1];
		candidates.probe_rows.begin = probe_row;
		Candidates::Range run {0, 0};
		auto row = probe_row;
		for (; row < probe_count && !(probe_keys[row] > last_key); row++) {
			auto &key = probe_keys[row];
			if (run.begin == run.end || key != build_keys[run.begin]) {
				for (run.begin = run.end; key > build_keys[run.begin];) {
					run.begin++;
				}
				for (run.end = run.begin; run.end < rows.size() && key == build_keys[run.end];) {
					run.end++;
				}
			}
			candidates.ranges[row] = unmatchable[row] ? Candidates::Range {0, 0} : run;
			// The block's last key may go on in the next one.
			if (run.end < rows.size()) {
				probe_row = row + 1;
			}
		}
		candidates.probe_rows.end = row;
	}

	//! Gallops, because the blocks between one thread's shares of the probe side are other threads' to read.
	idx_t FirstBlockReaching(const string_t &key, idx_t low) {
		const auto ends_before_key = [&](idx_t position) {
			if (!last_keys.contains(position)) {
				Load(position);
			}
			return last_keys[position] < View(key);
		};
		idx_t step = 1;
		for (; low + step <= side.block_count && ends_before_key(low + step - 1); step *= 2) {
			low += step;
		}
		const auto rest = std::views::iota(low, std::min(low + step - 1, side.block_count));
		return low + static_cast<idx_t>(std::ranges::partition_point(rest, ends_before_key) - rest.begin());
	}

	void Load(idx_t position) {
		if (std::exchange(loaded_block, position) != position) {
			side.Fetch(position, rows);
			build_keys.Encode(rows);
			last_keys[position] = build_keys[rows.size() - 1].GetString();
		}
	}

	BuildSide &side;
	SortKeys probe_keys;
	RowMask unmatchable;
	sel_t probe_count = 0;
	//! The first that may still have candidates.
	sel_t probe_row = 0;

	DataChunk rows;
	SortKeys build_keys;
	optional<idx_t> loaded_block;
	//! Of the blocks that were read, from `first_block` on.
	std::map<idx_t, string> last_keys;
	//! Where the current probe chunk began. Later ones begin no earlier.
	idx_t first_block = 0;
	idx_t block = 0;
};

} // namespace

unique_ptr<CandidateFinder> SortedRows::NewFinder(ClientContext &context) {
	return make_uniq<MergeFinder>(context, *this);
}

} // namespace keyjoin
