#pragma once

#include "base/cancellation.hpp"
#include "base/metrics.hpp"
#include "base/missed_keys.hpp"
#include "duckdb/common/error_data.hpp"
#include "pipeline/state/state_progress.hpp"

#include <functional>

namespace keyjoin {

enum class PipelineState : uint8_t { RUNNING, RETRYING, FINISHED, STOPPED, FAILED, STANDBY };

const char *StateName(PipelineState state);

//! One committed batch.
struct BatchProgress {
	idx_t number = 0;
	idx_t input_rows = 0;
	idx_t output_rows = 0;
	Duration duration {};
	//! Since the previous batch's commit, or the start of the run.
	Duration elapsed {};
	MetricValues metrics;
	//! For each source, as JSON.
	vector<string> offsets;
};

struct PipelineStatus {
	string name;
	string id;
	vector<string> sources;
	string sink;
	string checkpoint;
	//! Null unless the registry `keeps_plans`.
	shared_ptr<const string> plan;
	//! Its input ends, as standard input does or as `available_now` makes it.
	bool ends_by_itself = false;
	PipelineState state = PipelineState::RUNNING;

	BatchProgress last_batch;
	// In this run.
	idx_t batches = 0;
	idx_t input_rows = 0;
	idx_t output_rows = 0;
	idx_t failed_attempts = 0;
	Duration busy_time {};
	MetricValues metrics;

	//! How long it has held input without reading a row, getting an answer or committing.
	Duration stalled_for {};
	Duration stall_after = Duration::max();

	//! The input that is known and not committed.
	idx_t backlog = 0;
	string backlog_unit;
	MissedKeys::ByTable missed_keys;
	//! As of the last commit.
	optional<StateProgress> query_state;
	ErrorData last_error;

	bool IsActive() const {
		return state == PipelineState::RUNNING || state == PipelineState::RETRYING || state == PipelineState::STANDBY;
	}
	bool IsStalled() const {
		return stalled_for >= stall_after;
	}
	//! The share of looked-up rows that found a match. Nothing if none was looked up.
	optional<double> MatchRate() const;
};

//! How other threads watch and stop a pipeline. It outlives the pipeline's thread.
class PipelineHandle {
public:
	explicit PipelineHandle(PipelineStatus status);

	PipelineStatus Status() const;
	//! The pipeline abandons its batch, or finishes it if the input cannot be read again.
	void RequestStop();
	//! It abandons its batch in any case.
	void Abandon();
	//! Until the pipeline has ended and released its checkpoint. Throws InterruptException if `waiter` is cancelled.
	PipelineStatus Await(const Cancellation &waiter) const;

	// For the pipeline's thread.
	void Update(const PipelineStatus &current);
	//! From the StallWatch. Ignored if a batch after `last_batch` has been committed meanwhile.
	void NoteWait(idx_t last_batch, Duration stalled_for, optional<idx_t> backlog);
	Cancellation stop;
	Cancellation abandon;

private:
	mutable mutex lock;
	mutable std::condition_variable updated;
	PipelineStatus status;
};

enum class PipelineEvent : uint8_t { STANDING_BY, STARTED, BATCH_COMMITTED, ATTEMPT_FAILED, STALLED, ENDED };

//! A database's pipelines, running and ended, by name. Safe to use from any thread.
class PipelineRegistry {
public:
	using Listener = std::function<void(PipelineEvent, const PipelineStatus &)>;

	static PipelineRegistry &Of(ClientContext &context);

	//! Throws if a pipeline of this name is active.
	void CheckNameIsFree(const string &name) const;
	//! In place of an ended pipeline of the same name.
	shared_ptr<PipelineHandle> Add(PipelineStatus status);
	//! Throws INVALID_PIPELINE.UNKNOWN.
	shared_ptr<PipelineHandle> Find(const string &name) const;
	vector<shared_ptr<PipelineHandle>> All() const;

	//! Runs `start` until it no longer fails for an outage. Meanwhile `IsWaitingToStart` is true.
	void WaitOutOutage(ClientContext &context, const Cancellation &cancellation, const std::function<void()> &start);
	bool IsWaitingToStart() const {
		return waiting_starts > 0;
	}

	//! Called on the pipelines' threads, one call at a time.
	void SetListener(Listener listener);
	void Notify(PipelineEvent event, const PipelineStatus &status);

	//! Each pipeline that starts from now on is planned once more, for its status.
	atomic<bool> keeps_plans = false;

private:
	mutable std::recursive_mutex lock;
	std::map<string, shared_ptr<PipelineHandle>> by_lowercase_name;
	atomic<idx_t> waiting_starts = 0;
	mutex listener_lock;
	Listener listener;
};

} // namespace keyjoin
