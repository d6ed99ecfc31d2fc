#pragma once

#include "join/join_spec.hpp"

#include "duckdb/common/types/column/column_data_collection.hpp"

namespace keyjoin {

//! Build rows whose keys equal those of some probe rows. The residual has not been applied.
struct Candidates {
	struct Range {
		sel_t begin;
		sel_t end;
	};

	optional_ptr<DataChunk> rows;
	//! For each of `rows`, whether any probe row has matched it. Null if the join need not know.
	atomic<bool> *matched = nullptr;
	//! Maps a position in a range to one of `rows`.
	SelectionVector order;
	//! The probe rows that `ranges` covers.
	Range probe_rows {};
	std::array<Range, STANDARD_VECTOR_SIZE> ranges {};
};

//! One thread's way into a BuildSide.
class CandidateFinder {
public:
	virtual ~CandidateFinder() = default;

	virtual void Start(DataChunk &probe) = 0;
	//! False when the probe chunk has no more. The candidates last until the next call.
	virtual bool Next(Candidates &candidates) = 0;
};

//! The complete build side of a join, or a part of it, in blocks of up to one vector. Threads may probe it together.
//! The strategies differ only in how they find a probe row's candidates.
class BuildSide {
public:
	BuildSide(const JoinSpec &spec, idx_t block_count)
	    : spec(spec), block_count(block_count),
	      matched(PropagatesBuildSide(spec.type) ? block_count * STANDARD_VECTOR_SIZE : 0) {
	}
	virtual ~BuildSide() = default;

	virtual unique_ptr<CandidateFinder> NewFinder(ClientContext &context) = 0;
	virtual void Fetch(idx_t block, DataChunk &rows) = 0;
	atomic<bool> *MatchedFlags(idx_t block) {
		return matched.empty() ? nullptr : &matched[block * STANDARD_VECTOR_SIZE];
	}

	const JoinSpec &spec;
	const idx_t block_count;

private:
	std::vector<atomic<bool>> matched;
};

//! Every row is a candidate. The rows may be spilled.
class LoopedRows : public BuildSide {
public:
	LoopedRows(const JoinSpec &spec, unique_ptr<ColumnDataCollection> rows);

	unique_ptr<CandidateFinder> NewFinder(ClientContext &context) override;
	void Fetch(idx_t block, DataChunk &target) override;

private:
	const unique_ptr<ColumnDataCollection> rows;
};

//! The rows are sorted by their keys, and so is what each finder is given. They may be spilled.
class SortedRows : public LoopedRows {
public:
	using LoopedRows::LoopedRows;

	static constexpr auto ORDER = OrderType::ASCENDING;
	static constexpr auto NULL_ORDER = OrderByNullType::NULLS_LAST;

	unique_ptr<CandidateFinder> NewFinder(ClientContext &context) override;
};

//! A hash table in memory over the chunks from `begin` to `end`. Columns beyond the build side's are left out.
unique_ptr<BuildSide> HashRows(ClientContext &context, const JoinSpec &spec, const ColumnDataCollection &rows,
                               idx_t begin, idx_t end);

} // namespace keyjoin
