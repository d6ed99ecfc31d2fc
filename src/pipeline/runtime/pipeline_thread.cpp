#include "pipeline/runtime/pipeline_thread.hpp"

#include "base/error.hpp"
#include "base/thresholds.hpp"
#include "base/warning.hpp"
#include "io/retry.hpp"
#include "pipeline/runtime/stall_watch.hpp"

#include <list>
#include <thread>

namespace keyjoin {

static CodePath batch_retried("batch.retried");

static PipelineStatus InitialStatus(const PipelineQuery &query) {
	PipelineStatus status;
	status.name = query.name;
	for (auto &source : query.sources) {
		status.sources.push_back(source->endpoint.ToString());
	}
	status.sink = query.sink->endpoint.ToString();
	status.checkpoint = query.open_checkpoint()->location;
	status.ends_by_itself = query.settings.stops_when_caught_up ||
	                        std::ranges::none_of(query.sources, [](auto &source) { return source->is_replayable; });
	status.stall_after = query.settings.stall_after;
	status.backlog_unit = query.sources[0]->backlog_unit;
	return status;
}

//! Whether the error says that another process runs the pipeline.
static bool IsHeldElsewhere(const ErrorData &error) {
	const auto definition = DefinitionOf(error);
	return definition && (definition->name == "CHECKPOINT.LOCKED" || definition->name == "CHECKPOINT.FENCED");
}

namespace {
class PipelineThread {
public:
	//! The first attempt to take the checkpoint is made here, so that the creator gets its errors.
	PipelineThread(unique_ptr<PipelineQuery> query_p, PipelineRegistry &registry, const Cancellation &creator)
	    : query(std::move(query_p)), settings(query->settings), registry(registry), status(InitialStatus(*query)) {
		if (registry.keeps_plans) {
			status.plan = make_shared_ptr<string>(query->Outline());
		}
		// A standby does not keep its creator waiting while it watches a lease.
		TryToTakeOver(creator, !settings.stands_by);
		handle = registry.Add(status);
		thread = std::thread([this] { Run(); });
	}
	PipelineThread(const PipelineThread &) = delete;
	~PipelineThread() { // NOLINT(bugprone-exception-escape): the handle is never null
		handle->RequestStop();
		thread.join();
	}

	const shared_ptr<PipelineHandle> &Handle() const {
		return handle;
	}

private:
	//! Leaves `runner` null if another process runs the pipeline and this one is to stand by.
	void TryToTakeOver(const Cancellation &cancellation, bool watches_lease) {
		try {
			runner = make_uniq<BatchRunner>(*query, std::bind_front(&PipelineThread::RateWith, this), cancellation,
			                                watches_lease);
			has_recovered = knows_end = has_flushed_last = false;
			runner->Recover(cancellation);
			has_recovered = true;
		} catch (const std::exception &error) {
			if (settings.stands_by && IsHeldElsewhere(error)) {
				runner.reset();
			} else if (!runner || !settings.retries_failed_batches || !IsTransient(error)) {
				throw;
			}
		}
		status.state = runner ? PipelineState::RUNNING : PipelineState::STANDBY;
		if (runner) {
			status.id = runner->LastCommit().pipeline_id;
			status.last_batch = {.number = runner->LastCommit().batch};
			status.query_state = StateProgress::Of(runner->LastCommit().state);
		}
	}

	void Run() {
		try {
			while (!RunAsHolder()) {
			}
			status.state = PipelineState::FINISHED;
		} catch (const std::exception &exception) {
			Conclude(exception);
		}
		// Whoever waits for the end may use the checkpoint at once.
		LetGo();
		query.reset();
		Report(PipelineEvent::ENDED);
	}

	//! False if another process has taken over, and this one is to stand by.
	bool RunAsHolder() {
		if (!runner) {
			StandBy();
		}
		Report(PipelineEvent::STARTED);
		try {
			StallWatch watch(*runner, *handle, registry);
			RunWithRetries(watch);
			return true;
		} catch (const std::exception &error) {
			if (!settings.stands_by || !IsHeldElsewhere(error) || !runner->Inputs().IsReplayable()) {
				throw;
			}
		}
		LetGo();
		return false;
	}

	void StandBy() {
		status.state = PipelineState::STANDBY;
		status.backlog = 0;
		Report(PipelineEvent::STANDING_BY);
		while (!runner) {
			handle->stop.Sleep(50ms);
			Retry(
			    OutagePolicy(), handle->stop, [&] { TryToTakeOver(handle->stop, true); },
			    [&](auto &error) { return NoteOutage(error); });
			handle->Update(status);
		}
	}

	void LetGo() {
		if (runner) {
			runner->Rewind();
			CountMetrics();
			runner.reset();
		}
	}

	void Conclude(const ErrorData &error) {
		status.state = PipelineState::STOPPED;
		if (runner && runner->HoldsOutput() && status.checkpoint.empty()) {
			WarnOnce(*query->connection.context,
			         "pipeline " + status.name + " has no checkpoint, so its open windows and waiting rows are lost");
		}
		if (error.Type() != ExceptionType::INTERRUPT) {
			Fail(error);
		} else if (runner && runner->HasUncommittedInput() && !runner->Inputs().IsReplayable()) {
			Fail(NamedError("BAD_INPUT.ABANDONED", {status.name}));
		} else if (runner && has_recovered) {
			FlushBeforeStopping();
		}
	}

	//! The next run would show these rows too, but there may be none for a long time.
	void FlushBeforeStopping() {
		try {
			runner->Rewind();
			runner->Flush(true, handle->abandon);
		} catch (const std::exception &error) {
			WarnOnce(*query->connection.context,
			         "the last rows of pipeline " + status.name +
			             " will show after its next start: " + ErrorData(error).RawMessage());
		}
	}

	void Fail(const ErrorData &error) {
		status.state = PipelineState::FAILED;
		NoteError(error);
	}

	void NoteError(const ErrorData &error) {
		status.failed_attempts++;
		status.last_error = WithName(error);
		if (runner) {
			runner->RecordError(status.last_error.RawMessage());
		}
	}

	RetryPolicy OutagePolicy() const {
		return settings.retries_failed_batches ? RetryPolicy::UntilOutageEnds() : RetryPolicy {.retries = 0};
	}

	bool HasWork() const {
		return !has_recovered || !has_flushed_last;
	}

	//! Each call of `Retry` starts again with short pauses, so one call lasts for the whole of an outage.
	void RunWithRetries(StallWatch &watch) {
		while (HasWork()) {
			Retry(
			    OutagePolicy(), handle->stop, [&] { RunUntilHealthy(watch); },
			    [&](auto &error) { return PrepareRetry(error); });
		}
	}

	//! Recovering, or a moment without input, may succeed in the middle of an outage. Only a commit or a minute of
	//! quiet shows that it is over.
	void RunUntilHealthy(StallWatch &watch) {
		const auto batches_before = status.batches;
		const auto quiet_until = Clock::now() + 1min;
		do {
			Step(watch);
		} while (HasWork() && status.batches == batches_before && (runner->HoldsInput() || Clock::now() < quiet_until));
	}

	bool PrepareRetry(const ErrorData &error) {
		runner->Rewind();
		has_recovered = has_flushed_last = false;
		status.backlog = runner->Inputs().Backlog();
		batch_retried.Reach();
		return NoteOutage(error);
	}

	bool NoteOutage(const ErrorData &error) {
		status.state = PipelineState::RETRYING;
		NoteError(error);
		Report(PipelineEvent::ATTEMPT_FAILED);
		return true;
	}

	//! Runs one batch, or waits a moment for input.
	void Step(StallWatch &watch) {
		static constexpr Duration INPUT_WAIT = 100ms;
		handle->stop.Check();
		runner->CheckHeld();
		ReturnFreedMemoryNowAndThen();
		if (!has_recovered) {
			runner->Recover(handle->stop);
			has_recovered = true;
			watch.SetBusy(runner->HoldsInput());
			CountCommit();
			return;
		}
		has_flushed_last = runner->HasEnded();
		runner->Flush(has_flushed_last, handle->stop);
		if (has_flushed_last) {
			return;
		}
		if (settings.stops_when_caught_up && !knows_end) {
			runner->Inputs().EndAtCurrentInput(handle->stop);
			knows_end = true;
		}
		if (!runner->HoldsInput()) {
			handle->stop.Sleep(std::chrono::ceil<Duration>(next_batch_at - Clock::now()));
		}
		if (!runner->GatherInput(INPUT_WAIT, handle->stop)) {
			NoteIdle();
			return;
		}
		next_batch_at = Clock::now() + settings.interval;
		batch_started_at = Clock::now();
		watch.SetBusy(true);
		runner->RunBatch(runner->Inputs().IsReplayable() ? handle->stop : handle->abandon);
		watch.SetBusy(false);
		CountCommit();
	}

	void NoteIdle() {
		if (const auto backlog = runner->Inputs().Backlog();
		    status.state != PipelineState::RUNNING || status.backlog != backlog) {
			status.state = PipelineState::RUNNING;
			status.backlog = backlog;
			handle->Update(status);
		}
	}

	MetricValues CountMetrics() {
		auto added = runner->TakeMetrics();
		AddMetrics(status.metrics, added);
		return added;
	}

	Duration BatchTime() const {
		return std::chrono::ceil<Duration>(Clock::now() - batch_started_at);
	}

	double RateWith(idx_t batch_rows) const {
		return RowsPerSecond(status.input_rows + batch_rows, status.busy_time + BatchTime());
	}

	void CountCommit() {
		auto &commit = runner->LastCommit();
		if (commit.batch == status.last_batch.number) {
			return;
		}
		const auto duration = BatchTime();
		const auto now = Clock::now();
		status.last_batch = {.number = commit.batch,
		                     .input_rows = commit.input_rows,
		                     .output_rows = commit.output_rows,
		                     .duration = duration,
		                     .elapsed = std::chrono::ceil<Duration>(now - std::exchange(last_commit_at, now)),
		                     .metrics = CountMetrics(),
		                     .offsets = {}};
		for (auto &offsets : commit.offsets) {
			status.last_batch.offsets.push_back(offsets.dump());
		}
		status.state = PipelineState::RUNNING;
		status.batches++;
		status.input_rows += commit.input_rows;
		status.output_rows += commit.output_rows;
		status.busy_time += status.last_batch.duration;
		status.backlog = runner->Inputs().Backlog();
		status.missed_keys = commit.missed_keys;
		status.query_state = StateProgress::Of(commit.state);
		Report(PipelineEvent::BATCH_COMMITTED);
	}

	void Report(PipelineEvent event) {
		registry.Notify(event, status);
		handle->Update(status);
	}

	unique_ptr<PipelineQuery> query;
	//! Null while another process holds the checkpoint.
	unique_ptr<BatchRunner> runner;
	const PipelineSettings settings;
	PipelineRegistry &registry;
	PipelineStatus status;
	bool has_recovered = false;
	bool knows_end = false;
	bool has_flushed_last = false;
	Clock::time_point next_batch_at = Clock::now();
	Clock::time_point batch_started_at = Clock::now();
	Clock::time_point last_commit_at = Clock::now();
	shared_ptr<PipelineHandle> handle;
	std::thread thread;
};

struct OwnedPipelines : ClientContextState {
	std::list<PipelineThread> threads;
};
} // namespace

shared_ptr<PipelineHandle> StartPipeline(ClientContext &creator, unique_ptr<PipelineQuery> query) {
	auto &registry = PipelineRegistry::Of(creator);
	registry.CheckNameIsFree(query->name);
	auto &threads = creator.registered_state->GetOrCreate<OwnedPipelines>("keyjoin.pipelines")->threads;
	threads.remove_if([](auto &thread) { return !thread.Handle()->Status().IsActive(); });
	return threads.emplace_back(std::move(query), registry, Cancellation(creator)).Handle();
}

} // namespace keyjoin
