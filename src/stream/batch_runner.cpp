#include "stream/batch_runner.hpp"

#include "common/error.hpp"
#include "common/missed_keys.hpp"
#include "common/run_statement.hpp"
#include "common/text.hpp"
#include "duckdb/common/types/blob.hpp"
#include "duckdb/common/types/timestamp.hpp"
#include "duckdb/common/types/uuid.hpp"

#include <fcntl.h>

namespace keyjoin {

BatchRunner::BatchRunner(unique_ptr<PipelineQuery> query_p)
    : query(std::move(query_p)), batch_context(query->batch_context) {
	auto &settings = query->settings;
	if (!settings.checkpoint.empty()) {
		checkpoint = make_uniq<Checkpoint>(settings.checkpoint);
	}
	if (!settings.dead_letter.empty()) {
		dead_letters = make_uniq<OutputFolder>(settings.dead_letter, "json", true);
	}
	const bool resumes = checkpoint && checkpoint->Metadata();
	if (resumes) {
		Resume();
	}
	query->sink->Verify(History());
	if (dead_letters) {
		dead_letters->Verify(History());
	}
	if (!resumes) {
		Create();
	}
}

static vector<Endpoint> EndpointsOf(const vector<shared_ptr<StreamSource>> &sources) {
	vector<Endpoint> endpoints;
	for (auto &source : sources) {
		endpoints.push_back(source->endpoint);
	}
	return endpoints;
}

void BatchRunner::Resume() {
	const auto positions = checkpoint->MatchEndpoints(EndpointsOf(query->sources), query->sink->endpoint);
	checkpoint->Lock();
	const auto records = checkpoint->Log().Read();
	for (auto position : positions) {
		auto &source = query->sources[position];
		inputs.push_back({source, source->OpenCursor(*query->connection.context)});
	}
	try {
		auto &metadata = checkpoint->Metadata().value();
		MarkDone({.pipeline_id = metadata.pipeline_id, .offsets = metadata.starting_offsets});
		std::ranges::for_each(records, [&](auto &record) { MarkDone(record); });
	} catch (const Json::exception &error) {
		throw NamedError("CHECKPOINT.DAMAGED", {query->settings.checkpoint.string(), error.what()});
	}
}

void BatchRunner::Create() {
	CheckpointMetadata metadata {.pipeline_id = UUID::ToString(UUID::GenerateRandomUUID()),
	                             .pipeline_name = query->name,
	                             .sources = EndpointsOf(query->sources),
	                             .sink = query->sink->endpoint};
	for (auto &source : query->sources) {
		inputs.push_back({source, source->OpenCursor(*query->connection.context)});
		metadata.starting_offsets.push_back(inputs.back().cursor->StartingOffsets());
	}
	MarkDone({.pipeline_id = metadata.pipeline_id, .offsets = metadata.starting_offsets});
	if (checkpoint) {
		checkpoint->Create(std::move(metadata));
	}
}

SinkHistory BatchRunner::History() const {
	const bool is_stored = checkpoint && checkpoint->Metadata();
	return {last_commit.pipeline_id, last_commit.batch,
	        is_stored && checkpoint->Log().ReadPending(last_commit.batch + 1)};
}

void BatchRunner::Recover(const Cancellation &cancellation) {
	const auto history = History();
	if (dead_letters) {
		dead_letters->Open(history);
	}
	const bool pending_was_committed = query->sink->Open(history, cancellation);
	if (checkpoint) {
		auto log = checkpoint->Log();
		if (auto pending = log.ReadPending(history.last_batch + 1)) {
			log.ResolvePending(pending->batch, pending_was_committed);
			if (pending_was_committed) {
				MarkDone(*pending);
			}
		}
		log.Sync();
	}
	Publish();
}

void BatchRunner::EndAtCurrentInput() {
	for (auto &input : inputs) {
		input.cursor->EndAtCurrentInput();
	}
}

bool BatchRunner::HoldsInput() const {
	return std::ranges::any_of(batch_context.inputs, [](auto &entry) { return entry.second != nullptr; });
}

bool BatchRunner::GatherInput(Duration max_wait) {
	// Every source gets a look before any is waited for.
	for (const auto wait : {Duration {}, max_wait / static_cast<int64_t>(inputs.size())}) {
		if (HoldsInput()) {
			break;
		}
		for (auto &input : inputs) {
			batch_context.inputs[input.source->endpoint] = input.cursor->Next(HoldsInput() ? Duration {} : wait);
		}
	}
	return HoldsInput();
}

bool BatchRunner::HasEnded() const {
	return batch_context.IsLimitReached() ||
	       (!HoldsInput() && std::ranges::all_of(inputs, [](auto &input) { return input.cursor->HasEnded(); }));
}

bool BatchRunner::IsReplayable() const {
	return std::ranges::all_of(inputs, [](auto &input) { return input.source->is_replayable; });
}

idx_t BatchRunner::Backlog() const {
	idx_t backlog = 0;
	for (auto &input : inputs) {
		backlog += input.cursor->Backlog();
	}
	return backlog;
}

void BatchRunner::RunBatch(const Cancellation &cancellation) {
	const auto record = Stage(cancellation);
	if (query->sink->CommitsItself()) {
		auto log = checkpoint->Log();
		log.WritePending(record);
		query->sink->Commit(record.batch);
		log.ResolvePending(record.batch, true);
	} else if (checkpoint) {
		checkpoint->Log().Append(record);
	}
	MarkDone(record);
	Publish();
	CompactIfDue();
}

CommitRecord BatchRunner::Stage(const Cancellation &cancellation) {
	const auto start = Clock::now();
	auto &context = *query->connection.context;
	CommitRecord record {.pipeline_id = last_commit.pipeline_id, .batch = last_commit.batch + 1};
	const auto execute = [&](const string &sql) {
		QueryParameters parameters;
		parameters.memory_type = QueryResultMemoryType::BUFFER_MANAGED;
		const auto counted = Metrics::OfCurrentStatement(context);
		const auto keep_metrics = [&] {
			for (auto &[name, value] : counted->Values()) {
				metrics[name] += value;
			}
		};
		try {
			auto result = RunStatement(query->connection, ParseStatement(context, sql), cancellation, parameters);
			keep_metrics();
			record.input_rows = static_cast<idx_t>(MetricOrZero(counted->Values(), "stream.rows"));
			return result;
		} catch (...) {
			keep_metrics();
			throw;
		}
	};
	auto output = query->sink->Stage(record.batch, execute);
	record.output = std::move(output.details);
	record.dead_letters = StageDeadLetters(record.batch);
	for (auto &input : inputs) {
		auto &batch = batch_context.inputs[input.source->endpoint];
		record.offsets.push_back(batch ? batch->offsets : Json());
	}
	record.limits_used = batch_context.LimitsUsed();
	record.output_rows = output.row_count;
	record.total_input_rows = last_commit.total_input_rows + record.input_rows;
	record.total_output_rows = last_commit.total_output_rows + record.output_rows;
	record.missed_keys = MissedKeys::Of(context)->Recent();
	record.duration_us = static_cast<idx_t>((Clock::now() - start) / 1us);
	record.committed_at_us = Timestamp::GetCurrentTimestamp().value;
	return record;
}

Json BatchRunner::StageDeadLetters(idx_t batch) {
	string lines;
	for (auto &letter : batch_context.TakeDeadLetters()) {
		Json line {{"source", letter.source},
		           {"position", letter.position},
		           {"reason", letter.reason},
		           {"record", letter.record}};
		if (!IsValidUtf8(letter.record)) {
			line["record_base64"] = Blob::ToBase64(letter.record);
		}
		lines += line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
	}
	if (lines.empty()) {
		return nullptr;
	}
	dead_letters->BeginStaging(batch);
	LocalFile(dead_letters->StagingFolder(batch) / OutputFolder::STAGED_FILE, O_WRONLY | O_CREAT).WriteAt(0, lines);
	return dead_letters->FinishStaging(batch);
}

void BatchRunner::MarkDone(const CommitRecord &record) {
	for (idx_t i = 0; i < inputs.size(); i++) {
		if (auto &offsets = record.offsets.at(i); !offsets.is_null()) {
			inputs[i].cursor->MarkDone(offsets);
		}
		batch_context.inputs[inputs[i].source->endpoint] = nullptr;
	}
	batch_context.committed_limits_used = {record.limits_used.begin(), record.limits_used.end()};
	last_commit = record;
	records_since_snapshot++;
}

void BatchRunner::Publish() {
	query->sink->Publish(last_commit.batch, last_commit.output);
	if (dead_letters) {
		dead_letters->Publish(last_commit.batch, last_commit.dead_letters);
	}
}

void BatchRunner::CompactIfDue() {
	// A snapshot grows with the files that were read. Spacing them out by their size keeps a batch's share constant.
	static constexpr idx_t FEWEST_RECORDS = 64;
	static constexpr idx_t SNAPSHOT_BYTES_PER_RECORD = 4096;
	if (!checkpoint || records_since_snapshot < std::max(FEWEST_RECORDS, records_per_snapshot)) {
		return;
	}
	auto snapshot = last_commit;
	snapshot.is_snapshot = true;
	snapshot.offsets = Json::array();
	for (auto &input : inputs) {
		snapshot.offsets.push_back(input.cursor->Snapshot());
	}
	checkpoint->Log().Compact(snapshot);
	records_since_snapshot = 0;
	records_per_snapshot = snapshot.offsets.dump().size() / SNAPSHOT_BYTES_PER_RECORD;
}

MetricValues BatchRunner::TakeMetrics() {
	return std::exchange(metrics, {});
}

void BatchRunner::RecordError(const string &message) const {
	if (checkpoint) {
		checkpoint->RecordError(message);
	}
}

} // namespace keyjoin
