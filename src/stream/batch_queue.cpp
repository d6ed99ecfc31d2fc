#include "stream/batch_queue.hpp"

#include "common/run_statement.hpp"
#include "common/text.hpp"
#include "duckdb/common/types/blob.hpp"
#include "duckdb/parallel/task_scheduler.hpp"

#include <fcntl.h>

namespace keyjoin {

static bool MayRunAhead(const PipelineQuery &query) {
	// A LIMIT needs the count of the batch before.
	return query.sink->may_stage_ahead && query.settings.interval == 0s && query.batch_context.LimitsUsed().empty() &&
	       TaskScheduler::GetScheduler(*query.connection.context).NumberOfThreads() > 1;
}

BatchQueue::BatchQueue(PipelineQuery &query, optional_ptr<const OutputFolder> dead_letters)
    : query(query), dead_letters(dead_letters) {
	// Batches that wait for a store together share one sweep of it. Each also costs its rows' memory.
	static constexpr idx_t MAX_RUNNING_BATCHES = 8;
	connections.resize(MayRunAhead(query) ? MAX_RUNNING_BATCHES : 1);
	std::ranges::generate(connections, [&] { return query.OpenBatchConnection(); });
}

BatchQueue::~BatchQueue() { // NOLINT(bugprone-exception-escape): only if memory runs out
	Rewind();
}

bool BatchQueue::HasRoom() const {
	static constexpr idx_t BATCHES_OF_ANY_SIZE = 4;
	static constexpr idx_t MAX_RUNNING_BYTES = idx_t {80} << 20;
	idx_t byte_count = 0;
	for (auto &batch : batches) {
		for (auto &[endpoint, input] : batch.input) {
			byte_count += input ? input->byte_count : 0;
		}
	}
	return batches.size() < connections.size() &&
	       (batches.size() < BATCHES_OF_ANY_SIZE || byte_count < MAX_RUNNING_BYTES);
}

void BatchQueue::Push(BatchInput input) {
	const auto unused = std::ranges::find_if(connections, [&](auto &connection) {
		return std::ranges::count(batches, connection.get(), &Batch::connection) == 0;
	});
	batches.push_back({.input = std::move(input), .connection = unused->get()});
}

void BatchQueue::Pop() {
	BatchContext::Of(*batches.front().connection->context)->inputs.clear();
	batches.pop_front();
}

StagedBatch BatchQueue::StageFirst(idx_t batch, const Cancellation &cancellation) {
	auto &first = batches.front();
	for (auto next = std::next(batches.begin()); next != batches.end(); next++) {
		if (!next->result.valid()) {
			const auto number = batch + static_cast<idx_t>(std::distance(batches.begin(), next));
			next->cancellation = make_uniq<Cancellation>();
			next->result = std::async(std::launch::async,
			                          [this, next, number] { return Stage(*next, number, *next->cancellation); });
		}
	}
	while (first.result.valid() && first.result.wait_for(Cancellation::POLL_INTERVAL) != std::future_status::ready) {
		cancellation.Check();
	}
	auto staged = first.result.valid() ? first.result.get() : Stage(first, batch, cancellation);
	KeepMetrics(first);
	return staged;
}

void BatchQueue::Rewind() {
	for (auto &batch : batches) {
		if (batch.result.valid()) {
			batch.cancellation->Cancel();
			std::exchange(batch.result, {}).wait();
		}
		KeepMetrics(batch);
	}
}

void BatchQueue::KeepMetrics(Batch &batch) {
	AddMetrics(metrics, std::exchange(batch.metrics, {}));
}

MetricValues BatchQueue::TakeMetrics() {
	return std::exchange(metrics, {});
}

StagedBatch BatchQueue::Stage(Batch &batch, idx_t number, const Cancellation &cancellation) const {
	auto &context = *batch.connection->context;
	auto &batch_context = *BatchContext::Of(context);
	batch_context.inputs = batch.input;
	if (connections.size() == 1) {
		batch_context.committed_limits_used = query.batch_context.committed_limits_used;
	}
	StagedBatch staged {.started_at = Clock::now()};
	staged.output = query.sink->Stage(number, [&](const string &sql) {
		QueryParameters parameters;
		parameters.memory_type = QueryResultMemoryType::BUFFER_MANAGED;
		const auto counted = Metrics::OfCurrentStatement(context);
		try {
			auto result = RunStatement(*batch.connection, ParseStatement(context, sql), cancellation, parameters);
			AddMetrics(batch.metrics, counted->Values());
			return result;
		} catch (...) {
			AddMetrics(batch.metrics, counted->Values());
			throw;
		}
	});
	staged.input_rows = static_cast<idx_t>(MetricOrZero(batch.metrics, "stream.rows"));
	staged.dead_letters = StageDeadLetters(batch_context.TakeDeadLetters(), number);
	staged.limits_used = batch_context.LimitsUsed();
	return staged;
}

Json BatchQueue::StageDeadLetters(const vector<DeadLetter> &letters, idx_t number) const {
	if (letters.empty()) {
		return nullptr;
	}
	string lines;
	for (auto &letter : letters) {
		Json line {{"source", letter.source},
		           {"position", letter.position},
		           {"reason", letter.reason},
		           {"record", letter.record}};
		if (!IsValidUtf8(letter.record)) {
			line["record_base64"] = Blob::ToBase64(letter.record);
		}
		lines += line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
	}
	dead_letters->BeginStaging(number);
	LocalFile(dead_letters->StagingFolder(number) / OutputFolder::STAGED_FILE, O_WRONLY | O_CREAT).WriteAt(0, lines);
	return dead_letters->FinishStaging(number);
}

} // namespace keyjoin
