#include "join/build_side.hpp"

namespace keyjoin {

namespace {

class LoopFinder : public CandidateFinder {
public:
	LoopFinder(ClientContext &context, BuildSide &side) : side(side) {
		rows.Initialize(context, side.spec.build_types);
	}

	void Start(DataChunk &probe) override {
		probe_count = static_cast<sel_t>(probe.size());
		block = 0;
	}

	bool Next(Candidates &candidates) override {
		if (block == side.block_count) {
			return false;
		}
		if (side.block_count > 1 || rows.size() == 0) {
			side.Fetch(block, rows);
		}
		candidates.rows = rows;
		candidates.matched = side.MatchedFlags(block++);
		candidates.probe_rows = {0, probe_count};
		candidates.ranges.fill({0, static_cast<sel_t>(rows.size())});
		return true;
	}

private:
	BuildSide &side;
	DataChunk rows;
	sel_t probe_count = 0;
	idx_t block = 0;
};

} // namespace

LoopedRows::LoopedRows(const JoinSpec &spec, unique_ptr<ColumnDataCollection> rows_p)
    : BuildSide(spec, rows_p->ChunkCount()), rows(std::move(rows_p)) {
}

unique_ptr<CandidateFinder> LoopedRows::NewFinder(ClientContext &context) {
	return make_uniq<LoopFinder>(context, *this);
}

void LoopedRows::Fetch(idx_t block, DataChunk &target) {
	target.Reset();
	rows->FetchChunk(block, target);
}

} // namespace keyjoin
