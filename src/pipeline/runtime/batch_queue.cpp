#include "pipeline/runtime/batch_queue.hpp"

#include "base/expected_batches.hpp"
#include "base/thresholds.hpp"
#include "sql/run_statement.hpp"

namespace keyjoin {

static CodePath batch_ran_ahead("batch.ran_ahead");
static CodePath batch_rewound("batch.rewound");
static CodePath state_applied_ahead("state.applied_ahead");

BatchQueue::BatchQueue(PipelineQuery &query, QueryState &state)
    : query(query), state(state), budget(query), memory(*query.connection.context) {
	for (idx_t slot = 0; slot < budget.Ceiling(); slot++) {
		connections.push_back(query.OpenBatchConnection());
		statement_metrics.push_back(make_shared_ptr<Metrics>());
	}
}

BatchQueue::~BatchQueue() { // NOLINT(bugprone-exception-escape): only if memory runs out
	Rewind();
}

BatchBudget::Load BatchQueue::CurrentLoad() const {
	BatchBudget::Load load {.batches = batches.size()};
	for (auto &batch : batches) {
		for (auto &[endpoint, input] : batch.input) {
			load.byte_count += input ? input->byte_count : 0;
			load.memory_bytes += input ? input->memory_bytes : 0;
		}
	}
	return load;
}

bool BatchQueue::HasRoom() const {
	return budget.HasRoom(CurrentLoad());
}

void BatchQueue::Push(BatchInput input, InputMark mark) {
	idx_t slot = 0;
	while (std::ranges::count(batches, slot, &Batch::slot) > 0) {
		slot++;
	}
	batches.push_back({.input = std::move(input), .mark = std::move(mark), .slot = slot});
}

void BatchQueue::Pop() {
	BatchContext::Of(*connections[batches.front().slot]->context)->ForgetBatch();
	batches.pop_front();
	memory.Resize(std::min(memory.Bytes(), CurrentLoad().memory_bytes));
	budget.NoteCommit();
}

StagedBatch BatchQueue::StageFirst(idx_t batch, const Cancellation &cancellation) {
	while (true) {
		try {
			return StageFirstOnce(batch, cancellation);
		} catch (const std::exception &error) {
			if (!RunFewerAfter(error)) {
				throw;
			}
		}
	}
}

bool BatchQueue::RunFewerAfter(const std::exception &error) {
	if (ErrorData(error).Type() != ExceptionType::OUT_OF_MEMORY) {
		return false;
	}
	const auto running = batches.front().most_running;
	Rewind();
	if (!budget.NoteOutOfMemory(running)) {
		return false;
	}
	metrics["pipeline.memory_retries"]++;
	return true;
}

StagedBatch BatchQueue::StageFirstOnce(idx_t batch, const Cancellation &cancellation) {
	auto &first = batches.front();
	const auto running = std::min(batches.size(), budget.Allowed());
	// Before the reservation, which the running batches may have left no room for.
	first.most_running = std::max(first.most_running, running);
	memory.Resize(CurrentLoad().memory_bytes);
	// After a stateful step the batches may have to run one by one, and would wait for each other in vain.
	const auto kept_running = HasRoom() || state.HasSteps() ? 0 : running - 1;
	auto next = batches.begin();
	for (auto number = batch; number < batch + running; number++, next++) {
		next->most_running = std::max(next->most_running, running);
		// The older half never waits for batches to start, so that there is always one on its way to a commit.
		ExpectedBatches::Of(*connections[next->slot]->context)->others =
		    2 * (number - batch) >= running ? kept_running : 0;
		if (!next->result.valid()) {
			Begin(*next, number > batch ? &*std::prev(next) : nullptr);
		}
		if (number > batch && !next->result.valid()) {
			batch_ran_ahead.Reach();
			next->cancellation = make_uniq<Cancellation>();
			next->result = std::async(std::launch::async,
			                          [this, next, number] { return Stage(*next, number, *next->cancellation); });
		}
	}
	while (first.result.valid() && first.result.wait_for(Cancellation::POLL_INTERVAL) != std::future_status::ready) {
		cancellation.Check();
	}
	auto staged = first.result.valid() ? first.result.get() : Stage(first, batch, cancellation);
	if (!query.sink->may_stage_ahead) {
		StageOutput(first, batch, staged, cancellation);
	}
	KeepMetrics(first);
	return staged;
}

void BatchQueue::Begin(Batch &batch, optional_ptr<const Batch> previous) {
	BatchContext::Of(*connections[batch.slot]->context)->runs_ahead = previous.get() != nullptr;
	if (previous) {
		batch.state_before = previous->state_after;
	} else {
		std::promise<SharedSnapshot> committed;
		committed.set_value(state.Committed());
		batch.state_before = committed.get_future();
	}
	batch.state_applied = {};
	batch.state_after = batch.state_applied.get_future();
}

void BatchQueue::Rewind() {
	for (auto &batch : batches) {
		if (batch.result.valid()) {
			batch_rewound.Reach();
			batch.cancellation->Cancel();
		}
	}
	for (auto &batch : batches) {
		if (batch.result.valid()) {
			std::exchange(batch.result, {}).wait();
		}
		batch.state_before = batch.state_after = {};
		batch.state_applied = {};
		BatchContext::Of(*connections[batch.slot]->context)->ForgetBatch();
		batch.most_running = 0;
		KeepMetrics(batch);
	}
}

void BatchQueue::KeepMetrics(Batch &batch) {
	AddMetrics(metrics, std::exchange(batch.metrics, {}));
}

MetricValues BatchQueue::TakeMetrics() {
	return std::exchange(metrics, {});
}

int64_t BatchQueue::Activity() const {
	const lock_guard<mutex> guard(statement_metrics_lock);
	int64_t sum = 0;
	for (auto &counted : statement_metrics) {
		const auto values = counted->Values();
		for (const auto *name :
		     {"stream.rows", "stream.bad_records", "scan.rows", "lookup.answers", "lookup.rows", "lookup.input_rows"}) {
			sum += MetricOrZero(values, name);
		}
	}
	return sum;
}

unique_ptr<QueryResult> BatchQueue::Execute(Batch &batch, unique_ptr<SQLStatement> statement,
                                            const Cancellation &cancellation) {
	auto &connection = *connections[batch.slot];
	QueryParameters parameters;
	parameters.memory_type = QueryResultMemoryType::BUFFER_MANAGED;
	const auto counted = Metrics::OfCurrentStatement(*connection.context);
	{
		const lock_guard<mutex> guard(statement_metrics_lock);
		statement_metrics[batch.slot] = counted;
	}
	try {
		auto result = RunStatement(connection, std::move(statement), cancellation, parameters);
		AddMetrics(batch.metrics, counted->Values());
		return result;
	} catch (...) {
		AddMetrics(batch.metrics, counted->Values());
		throw;
	}
}

class BatchQueue::Rows : public BatchRows {
public:
	Rows(BatchQueue &queue, Batch &batch, const Cancellation &cancellation)
	    : queue(queue), batch(batch), cancellation(cancellation) {
	}

	idx_t WriteTo(const string &path, const FileWriter &writer) override {
		const auto result = queue.Execute(batch, queue.query.statement->CopyTo(path, writer), cancellation);
		return result->Fetch()->GetValue(0, 0).GetValue<idx_t>();
	}
	unique_ptr<ColumnDataCollection> Collect() override {
		return queue.Execute(batch, queue.query.statement->Select(), cancellation)
		    ->Cast<MaterializedQueryResult>()
		    .TakeCollection();
	}

	shared_ptr<RejectedRows> Rejected() const override {
		return BatchContext::Of(*queue.connections[batch.slot]->context)->dead_letters;
	}
	const Cancellation &Cancelled() const override {
		return cancellation;
	}

private:
	BatchQueue &queue;
	Batch &batch;
	const Cancellation &cancellation;
};

StagedBatch BatchQueue::Stage(Batch &batch, idx_t number, const Cancellation &cancellation) {
	auto &context = *connections[batch.slot]->context;
	auto &batch_context = *BatchContext::Of(context);
	batch_context.inputs = batch.input;
	batch_context.dead_letters = make_shared_ptr<DeadLetters>(context, *query.sink, number);
	batch_context.keeps_dead_letters = query.settings.KeepsDeadLetters();
	if (connections.size() == 1) {
		batch_context.committed_limits_used = query.batch_context.committed_limits_used;
	}
	StagedBatch staged {.started_at = Clock::now()};
	if (state.HasSteps()) {
		staged.state = ApplyState(batch, cancellation);
	}
	if (query.sink->may_stage_ahead) {
		StageOutput(batch, number, staged, cancellation);
	}
	return staged;
}

StageRows BatchQueue::RunStage(Batch &batch, StageChoice stage, unique_ptr<SQLStatement> statement,
                               const Cancellation &cancellation) {
	auto &chosen = BatchContext::Of(*connections[batch.slot]->context)->stage = std::move(stage);
	const auto result = Execute(batch, std::move(statement), cancellation);
	chosen = {};
	return result->Cast<MaterializedQueryResult>().TakeCollection();
}

SharedSnapshot BatchQueue::ApplyState(Batch &batch, const Cancellation &cancellation) {
	auto &context = *connections[batch.slot]->context;
	auto &batch_context = *BatchContext::Of(context);
	const auto run_stage = [&](idx_t stage, StageRows rows) {
		return RunStage(batch, {.before_step = stage, .rows = std::move(rows)}, query.statement->Select(),
		                cancellation);
	};
	const auto run_sql = [&](const string &sql, const StageRows &rows) {
		return RunStage(batch, {.is_own_sql = true, .types = rows->Types(), .rows = rows}, ParseStatement(context, sql),
		                cancellation);
	};
	batch_context.scanned_times = make_shared_ptr<ScannedTimes>();
	auto rows = run_stage(0, nullptr);
	// If the batch before fails, this one is cancelled.
	const auto before = std::exchange(batch.state_before, {});
	while (before.wait_for(Cancellation::POLL_INTERVAL) != std::future_status::ready) {
		cancellation.Check();
	}
	if (batch_context.runs_ahead) {
		state_applied_ahead.Reach();
	}
	auto after = state.Apply({context, batch.mark, *batch_context.scanned_times, *batch_context.dead_letters,
	                          cancellation, run_stage, run_sql},
	                         before.get(), rows);
	batch.state_applied.set_value(after);
	auto &last = query.steps.back();
	batch_context.stage = {.rows = std::move(rows),
	                       .is_in_order = last.kind == StatefulStep::WINDOW && last.partial_sql.empty()};
	return after;
}

void BatchQueue::StageOutput(Batch &batch, idx_t number, StagedBatch &staged, const Cancellation &cancellation) {
	auto &batch_context = *BatchContext::Of(*connections[batch.slot]->context);
	Rows rows(*this, batch, cancellation);
	staged.output = query.sink->Stage(number, rows);
	staged.input_rows = static_cast<idx_t>(MetricOrZero(batch.metrics, "stream.rows"));
	staged.dead_letters = std::move(batch_context.dead_letters);
	staged.limits_used = batch_context.LimitsUsed();
}

} // namespace keyjoin
