#pragma once

#include "pipeline/definition/pipeline_query.hpp"

namespace keyjoin {

//! Decides how many of a pipeline's batches may run at once. One thread uses it at a time.
//!
//! Batches that wait for a store together share one sweep of it, but each costs its rows' memory. So fewer run where
//! rows are wide, input is large or `memory_limit` is low, and fewer still after one has run out of memory.
class BatchBudget {
public:
	struct Load {
		idx_t batches = 0;
		//! The sums of `StreamBatch::byte_count` and `StreamBatch::memory_bytes` over these batches.
		idx_t byte_count = 0;
		idx_t memory_bytes = 0;
	};

	explicit BatchBudget(const PipelineQuery &query);

	//! The most batches that will ever be allowed to run at once.
	idx_t Ceiling() const {
		return ceiling;
	}
	//! How many of the batches that have their input may run now. At least one.
	idx_t Allowed() const {
		return allowed;
	}
	//! Whether to take input for another batch.
	bool HasRoom(Load load) const;

	//! Allows half as many batches as were running. Returns false if the batch that ran out of memory ran alone, so
	//! that running fewer cannot help.
	bool NoteOutOfMemory(idx_t running_batches);
	void NoteCommit();

private:
	ClientContext &context;
	const idx_t ceiling;
	idx_t allowed;
	idx_t commits_at_this_level = 0;
	//! A second limit on the batches that take input. It rises with each commit, and so soon stops mattering.
	idx_t start_up_limit;
};

} // namespace keyjoin
