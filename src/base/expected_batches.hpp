#pragma once

#include "base/duckdb.hpp"
#include "duckdb/main/client_context_state.hpp"

namespace keyjoin {

//! Through this a pipeline tells the lookups of one of its batches that more batches will come, though they may not
//! have started yet. Safe from any thread.
class ExpectedBatches : public ClientContextState {
public:
	static shared_ptr<ExpectedBatches> Of(ClientContext &context) {
		return context.registered_state->GetOrCreate<ExpectedBatches>("keyjoin_expected_batches");
	}

	//! How many others the pipeline keeps running beside this batch, by starting one for each that commits. It is 0
	//! where the batch should not wait for them: among the older half, without a backlog, and in a query with state.
	atomic<idx_t> others = 0;
};

} // namespace keyjoin
