#pragma once

#include "join/build_side.hpp"

namespace keyjoin {

//! Pairs probe chunks with their candidates, applies the residual, and notes which rows have matched. For one thread.
class JoinProbe {
public:
	JoinProbe(ClientContext &context, BuildSide &side);

	//! Continues with `probe`, and sets `matched` for its rows that match. `output` may stay empty.
	//! Returns false, with no output, once the chunk is used up. The next call then starts on a new one.
	bool EmitPairs(DataChunk &probe, RowMask &matched, DataChunk &output);

private:
	idx_t GatherPairs(const RowMask &matched);
	idx_t ApplyResidual(DataChunk &probe, idx_t count);

	const JoinSpec &spec;
	const unique_ptr<CandidateFinder> finder;
	Condition residual;
	bool is_started = false;
	Candidates candidates;
	SelectionVector probe_rows {STANDARD_VECTOR_SIZE};
	SelectionVector build_rows {STANDARD_VECTOR_SIZE};
	DataChunk pairs;
};

//! The probe rows that the join returns on their own, once they have met every build row.
void EmitProbeRows(JoinType type, DataChunk &probe, const RowMask &matched, DataChunk &output);
//! Likewise for one block of build rows. `scratch` has the build side's types.
void EmitBuildRows(BuildSide &side, idx_t block, DataChunk &scratch, DataChunk &output);

} // namespace keyjoin
