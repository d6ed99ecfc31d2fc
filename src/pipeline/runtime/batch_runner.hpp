#pragma once

#include "base/metrics.hpp"
#include "contracts/checkpoint_store.hpp"
#include "pipeline/definition/pipeline_query.hpp"
#include "pipeline/runtime/batch_queue.hpp"
#include "pipeline/runtime/pipeline_inputs.hpp"

namespace keyjoin {

//! Takes a pipeline from one committed batch to the next. One thread uses it at a time.
//! After any exception from `RunBatch`, call `Rewind` and `Recover` before anything else.
class BatchRunner {
public:
	//! The run's input rows a second, if the batch in hand ended now with this many.
	using RateOfRun = std::function<double(idx_t batch_rows)>;

	//! Refuses a checkpoint or an output that does not fit, before it writes anything. Then takes the checkpoint.
	//! Throws CHECKPOINT.LOCKED if another process holds it; see `CheckpointStore::Acquire` for `watches_lease`.
	BatchRunner(PipelineQuery &query, RateOfRun rate_of_run, const Cancellation &cancellation, bool watches_lease);
	BatchRunner(const BatchRunner &) = delete;
	//! Lets go of the sink, and then of the checkpoint.
	~BatchRunner();

	//! Settles the batch that the last run or attempt left in mid-commit, and opens the sink.
	void Recover(const Cancellation &cancellation);
	//! True once there is input for a batch, or a window to close. It is kept until a batch with it commits.
	bool GatherInput(Duration max_wait, const Cancellation &cancellation);
	//! Runs the query over that input, and commits its rows.
	void RunBatch(const Cancellation &cancellation);
	//! See `Sink::Flush`.
	void Flush(bool is_last, const Cancellation &cancellation);
	//! Ends the batches that run beside the first. They keep their input.
	void Rewind() {
		queue->Rewind();
	}
	//! Once the input has ended, this starts the batches that close the last windows.
	bool HasEnded();
	//! Whether the state has rows that have not come out yet.
	bool HoldsOutput() const {
		return state.HoldsOutput();
	}

	bool HoldsInput() const {
		return !queue->IsEmpty();
	}
	//! Also counts what some sources gave before another one threw.
	bool HasUncommittedInput() const;
	PipelineInputs &Inputs() {
		return inputs;
	}
	//! A number that changes whenever a running batch makes progress. Any thread may ask.
	int64_t Activity() const {
		return queue->Activity();
	}
	const CommitRecord &LastCommit() const {
		return last_commit;
	}
	//! The counters of the attempts that have ended since the last call.
	MetricValues TakeMetrics() {
		return queue->TakeMetrics();
	}
	void RecordError(const string &message) noexcept;
	//! Throws CHECKPOINT.FENCED if another process is known to have taken over.
	void CheckHeld() const {
		checkpoint->CheckHeld();
	}

private:
	//! A process that was paused and replaced meets its successor's work as errors of the sink. If that explains
	//! `error`, this throws CHECKPOINT.FENCED in its place.
	void ThrowIfReplaced(const std::exception &error);
	void Resume(const CheckpointMetadata &metadata, optional_ptr<const Cancellation> watch);
	void Create(const Cancellation &cancellation);
	SinkHistory History(const optional<StoredRecord> &pending, Json CommitRecord::*details) const;
	bool TakeInput(Duration max_wait, const Cancellation &cancellation);
	InputMark Mark() const;
	//! Starts a batch without input, if time has moved far enough for rows to come out.
	bool MoveTimeOn();
	void TakeInputAgain(const CommitRecord &pending, const Cancellation &cancellation);
	void PassOverBatchNumber();
	StagedBatch StageFirst(const Cancellation &cancellation);
	//! False if the commit ran out of memory beside the batches that run ahead. Fewer do so then.
	bool TryCommitFirst(const Cancellation &cancellation);
	CommitRecord Commit(const StagedBatch &staged, const Cancellation &cancellation);
	CommitRecord RecordOf(const StagedBatch &staged, const Cancellation &cancellation) const;
	//! Moves past a batch that is committed.
	void Advance(const CommitRecord &record);
	void Publish();
	void CompactIfDue();

	PipelineQuery &query;
	const RateOfRun rate_of_run;
	BatchContext &batch_context;
	PipelineInputs inputs;
	unique_ptr<CheckpointStore> checkpoint;
	idx_t epoch = 0;
	unique_ptr<LetterStore> dead_letters;
	QueryState state;
	unique_ptr<BatchQueue> queue;
	CommitRecord last_commit;
	idx_t records_since_snapshot = 0;
	idx_t records_per_snapshot = 0;
};

} // namespace keyjoin
