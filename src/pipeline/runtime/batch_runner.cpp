#include "pipeline/runtime/batch_runner.hpp"

#include "base/error.hpp"
#include "base/missed_keys.hpp"
#include "base/text.hpp"
#include "base/thresholds.hpp"
#include "duckdb/common/types/timestamp.hpp"
#include "duckdb/common/types/uuid.hpp"
#include "pipeline/checkpoint/match_endpoints.hpp"

namespace keyjoin {

static const Threshold COMPACTION_RECORDS("compaction_records", 64);
static CodePath log_compacted("checkpoint.compacted");
static CodePath time_moved_on("state.time_moved_without_input");
static CodePath snapshot_resumed("checkpoint.resumed_from_snapshot");

BatchRunner::BatchRunner(PipelineQuery &query, RateOfRun rate_of_run, const Cancellation &cancellation,
                         bool watches_lease)
    : query(query), rate_of_run(std::move(rate_of_run)), batch_context(query.batch_context),
      checkpoint(query.open_checkpoint()), dead_letters(query.open_dead_letters ? query.open_dead_letters() : nullptr),
      state(query) {
	const auto metadata = checkpoint->ReadMetadata();
	if (metadata) {
		Resume(*metadata, watches_lease ? &cancellation : nullptr);
	}
	const auto pending = metadata ? checkpoint->Find(last_commit.batch + 1) : std::nullopt;
	try {
		query.sink->Verify(History(pending, &CommitRecord::output));
		if (dead_letters) {
			dead_letters->Verify(History(pending, &CommitRecord::dead_letters));
		}
	} catch (const NamedError &error) {
		if (metadata) {
			ThrowIfReplaced(error);
		}
		// A copy of this pipeline that started at the same moment has created the checkpoint, and owns the output.
		if (!metadata && checkpoint->ReadMetadata()) {
			throw NamedError("CHECKPOINT.LOCKED", {checkpoint->location});
		}
		throw;
	}
	if (!metadata) {
		Create(cancellation);
	}
	queue = make_uniq<BatchQueue>(query, state);
}

BatchRunner::~BatchRunner() { // NOLINT(bugprone-exception-escape): the sink is never null
	queue.reset();
	query.sink->Close();
}

//! A snapshot grows with the files that were read. Spacing them out by their size keeps a batch's share constant.
static idx_t RecordsPerSnapshot(const CommitRecord &snapshot) {
	static constexpr idx_t SNAPSHOT_BYTES_PER_RECORD = 4096;
	return snapshot.offsets.dump().size() / SNAPSHOT_BYTES_PER_RECORD;
}

static vector<Endpoint> EndpointsOf(const vector<shared_ptr<StreamSource>> &sources) {
	vector<Endpoint> endpoints;
	for (auto &source : sources) {
		endpoints.push_back(source->endpoint);
	}
	return endpoints;
}

void BatchRunner::Resume(const CheckpointMetadata &metadata, optional_ptr<const Cancellation> watch) try {
	const auto positions =
	    MatchEndpoints(metadata, checkpoint->location, EndpointsOf(query.sources), query.sink->endpoint);
	checkpoint->Acquire(watch);
	const auto records = checkpoint->ReadLog();
	if (!records.empty() && records[0].is_snapshot) {
		snapshot_resumed.Reach();
	}
	for (auto position : positions) {
		inputs.Open(*query.connection.context, query.sources[position]);
	}
	Advance({.pipeline_id = metadata.pipeline_id, .offsets = metadata.starting_offsets});
	std::ranges::for_each(records, [&](auto &record) { Advance(record); });
	if (!records.empty() && records[0].is_snapshot) {
		records_per_snapshot = RecordsPerSnapshot(records[0]);
	}
} catch (const Json::exception &error) {
	throw NamedError("CHECKPOINT.DAMAGED", {checkpoint->location, error.what()});
}

void BatchRunner::Create(const Cancellation &cancellation) {
	CheckpointMetadata metadata {.pipeline_id = UUID::ToString(UUID::GenerateRandomUUID()),
	                             .pipeline_name = query.name,
	                             .folder = checkpoint->location,
	                             .sources = EndpointsOf(query.sources),
	                             .sink = query.sink->endpoint};
	for (auto &source : query.sources) {
		inputs.Open(*query.connection.context, source);
	}
	metadata.starting_offsets = inputs.StartingOffsets(cancellation);
	Advance({.pipeline_id = metadata.pipeline_id, .offsets = metadata.starting_offsets});
	checkpoint->Create(metadata);
}

SinkHistory BatchRunner::History(const optional<StoredRecord> &pending, Json CommitRecord::*details) const {
	return {last_commit.pipeline_id, epoch, last_commit.batch, last_commit.*details,
	        pending ? optional<Json>(std::in_place, pending->record.*details) : std::nullopt};
}

void BatchRunner::Recover(const Cancellation &cancellation) try {
	epoch = checkpoint->Fence();
	auto next = checkpoint->Find(last_commit.batch + 1);
	// The write that seemed to fail has happened.
	if (next && !next->is_pending) {
		Advance(next->record);
		next.reset();
	}
	if (dead_letters) {
		dead_letters->Open(History(next, &CommitRecord::dead_letters), cancellation);
	}
	const auto fate = query.sink->Open(History(next, &CommitRecord::output), cancellation);
	const bool is_repeated = next && query.sink->needs_same_input_again;
	if (next && fate == BatchFate::COMMITTED) {
		checkpoint->ConfirmPending(next->record);
		Advance(next->record);
	} else if (is_repeated && !HoldsInput()) {
		inputs.CanRepeat(next->record.offsets) ? TakeInputAgain(next->record, cancellation) : PassOverBatchNumber();
	} else if (next && !is_repeated) {
		checkpoint->DiscardPending(next->record.batch);
	}
	Publish();
	state.Restore(*checkpoint, last_commit, cancellation);
	if (state.HasSteps() || !last_commit.state.is_null()) {
		RemoveStrayPieces(*checkpoint, last_commit, epoch);
	}
} catch (const Json::exception &error) {
	throw NamedError("CHECKPOINT.DAMAGED", {checkpoint->location, error.what()});
} catch (const NamedError &error) {
	ThrowIfReplaced(error);
	throw;
}

void BatchRunner::TakeInputAgain(const CommitRecord &pending, const Cancellation &cancellation) {
	auto input = inputs.Repeat(pending.offsets, cancellation);
	auto mark = state.HasSteps() ? Mark() : InputMark();
	if (state.HasSteps() && !pending.input_mark.is_null()) {
		mark.Restore(pending.input_mark);
	}
	queue->Push(std::move(input), std::move(mark));
}

//! The sink may have seen other input under this number. The record changes nothing else.
void BatchRunner::PassOverBatchNumber() {
	const CommitRecord record {.pipeline_id = last_commit.pipeline_id,
	                           .batch = last_commit.batch + 1,
	                           .offsets = inputs.OffsetsOf(inputs.NoInput()),
	                           .limits_used = last_commit.limits_used,
	                           .state = last_commit.state,
	                           .total_input_rows = last_commit.total_input_rows,
	                           .total_output_rows = last_commit.total_output_rows,
	                           .committed_at_us = Timestamp::GetCurrentTimestamp().value};
	checkpoint->WritePending(record);
	checkpoint->ConfirmPending(record);
	Advance(record);
}

bool BatchRunner::TakeInput(Duration max_wait, const Cancellation &cancellation) {
	auto input = inputs.Take(max_wait, cancellation);
	if (input) {
		queue->Push(std::move(*input), state.HasSteps() ? Mark() : InputMark());
	}
	return input.has_value();
}

InputMark BatchRunner::Mark() const {
	auto mark = inputs.Mark();
	mark.follows_clock = !query.settings.stops_when_caught_up;
	return mark;
}

bool BatchRunner::MoveTimeOn() {
	if (!state.HoldsOutput()) {
		return false;
	}
	auto mark = Mark();
	mark.drains = query.settings.drains.value_or(false) && inputs.HasEnded();
	const bool is_due = state.IsDue(mark);
	if (is_due) {
		time_moved_on.Reach();
		queue->Push(inputs.NoInput(), std::move(mark));
	}
	return is_due;
}

bool BatchRunner::GatherInput(Duration max_wait, const Cancellation &cancellation) {
	// Every source gets a look before any is waited for.
	return HoldsInput() || TakeInput({}, cancellation) ||
	       TakeInput(max_wait / static_cast<int64_t>(inputs.Count()), cancellation) || MoveTimeOn();
}

bool BatchRunner::HasUncommittedInput() const {
	return HoldsInput() || inputs.HoldsPartOfBatch();
}

bool BatchRunner::HasEnded() {
	return batch_context.IsLimitReached() || (!HasUncommittedInput() && inputs.HasEnded() && !MoveTimeOn());
}

//! DuckDB's errors about a value do not say where its row came from, so we add the batch's input.
StagedBatch BatchRunner::StageFirst(const Cancellation &cancellation) try {
	return queue->StageFirst(last_commit.batch + 1, cancellation);
} catch (const std::exception &exception) {
	const ErrorData error(exception);
	using enum ExceptionType;
	if (error.Type() != CONVERSION && error.Type() != OUT_OF_RANGE && error.Type() != INVALID_INPUT) {
		throw;
	}
	vector<string> parts;
	for (auto &[endpoint, input] : queue->First()) {
		if (input) {
			parts.push_back(input->Describe());
		}
	}
	// Without the excerpt of the statement, which is the sink's and not the user's.
	const auto message = error.RawMessage().substr(0, error.RawMessage().find("\n\nLINE "));
	throw NamedError("SQL.EXECUTION",
	                 {Exception::ExceptionTypeToString(error.Type()) + " Error: " + message + ". The row is in batch " +
	                  to_string(last_commit.batch + 1) + ", which holds " + StringUtil::Join(parts, " and ") + ". " +
	                  (error.Type() == CONVERSION ? "TRY_CAST, in place of CAST," : "TRY(...)") +
	                  " gives NULL for such a value."});
}

bool BatchRunner::TryCommitFirst(const Cancellation &cancellation) {
	const auto staged = StageFirst(cancellation);
	optional<CommitRecord> record;
	try {
		record = Commit(staged, cancellation);
	} catch (const std::exception &error) {
		if (queue->RunFewerAfter(error)) {
			return false;
		}
		throw;
	}
	Advance(*record);
	if (const auto rejected = staged.dead_letters->Count(); rejected > 0) {
		queue->Count("sink.rejected_rows", rejected);
	}
	return true;
}

void BatchRunner::RunBatch(const Cancellation &cancellation) try {
	for (bool has_more = inputs.IsReplayable(); has_more && queue->HasRoom() && inputs.IsBehind();) {
		has_more = TakeInput({}, cancellation);
	}
	const auto earlier_state = last_commit.state;
	// Recovery may find that the batch has committed after all.
	for (const auto batch = last_commit.batch + 1; last_commit.batch < batch && !TryCommitFirst(cancellation);) {
		Recover(cancellation);
	}
	Publish();
	RemoveDroppedPieces(*checkpoint, earlier_state, last_commit.state);
	CompactIfDue();
} catch (const NamedError &error) {
	ThrowIfReplaced(error);
	throw;
}

void BatchRunner::Flush(bool is_last, const Cancellation &cancellation) try {
	query.sink->Flush(is_last, cancellation);
} catch (const NamedError &error) {
	ThrowIfReplaced(error);
	throw;
}

//! Steps 2 to 5 of the protocol in contracts/sink.hpp.
CommitRecord BatchRunner::Commit(const StagedBatch &staged, const Cancellation &cancellation) {
	// Before the sink begins a transaction, which should be short.
	auto stored_state =
	    state.Store(*checkpoint, staged.state, {.pipeline_id = last_commit.pipeline_id, .batch = last_commit.batch + 1},
	                epoch, cancellation);
	const auto prepared = staged.output->Prepare(cancellation);
	auto record = RecordOf(staged, cancellation);
	record.state = std::move(stored_state);
	if (prepared == Prepared::READY) {
		checkpoint->Commit(record);
		return record;
	}
	checkpoint->WritePending(record);
	try {
		while (!staged.output->TryCommit(cancellation)) {
			checkpoint->DiscardPending(record.batch);
			checkpoint->WritePending(record);
		}
	} catch (...) {
		// Left pending, the batch could be settled only for as long as the sink keeps its marker.
		if (staged.output->Abort() == BatchFate::NOT_COMMITTED) {
			checkpoint->DiscardPending(record.batch);
		}
		throw;
	}
	checkpoint->ConfirmPending(record);
	return record;
}

CommitRecord BatchRunner::RecordOf(const StagedBatch &staged, const Cancellation &cancellation) const {
	CommitRecord record {.pipeline_id = last_commit.pipeline_id, .batch = last_commit.batch + 1};
	record.offsets = inputs.OffsetsOf(queue->First());
	record.output = staged.output->details;
	if (query.sink->needs_same_input_again && state.HasSteps()) {
		record.input_mark = queue->FirstMark().ToJson();
	}
	if (auto &lines = staged.dead_letters->Finish(); lines.Size() > 0) {
		record.dead_letters = dead_letters->Stage(record.batch, lines, cancellation);
	}
	record.limits_used = staged.limits_used;
	record.input_rows = staged.input_rows;
	record.output_rows = staged.output->row_count;
	record.total_input_rows = last_commit.total_input_rows + record.input_rows;
	record.total_output_rows = last_commit.total_output_rows + record.output_rows;
	record.missed_keys = MissedKeys::Of(*query.connection.context)->Recent();
	record.duration_us = static_cast<idx_t>((Clock::now() - staged.started_at) / 1us);
	record.rows_per_second = rate_of_run(record.input_rows);
	record.committed_at_us = Timestamp::GetCurrentTimestamp().value;
	return record;
}

void BatchRunner::Advance(const CommitRecord &record) {
	// No input is taken until all that earlier runs committed is restored. So input that is held is this record's.
	if (queue && HoldsInput()) {
		inputs.NoteDurable(queue->First());
		queue->Pop();
		state.Accept();
	} else {
		inputs.Restore(record.offsets);
	}
	batch_context.committed_limits_used = {record.limits_used.begin(), record.limits_used.end()};
	last_commit = record;
	records_since_snapshot++;
}

void BatchRunner::Publish() {
	query.sink->Publish(last_commit.batch, last_commit.output);
	// The options may have named another place when that batch was committed.
	auto &letters = last_commit.dead_letters;
	const bool are_elsewhere = !letters.is_null() && !(dead_letters && dead_letters->HasStaged(letters));
	if (are_elsewhere) {
		PublishLettersElsewhere(*query.connection.context, last_commit.batch, letters,
		                        query.settings.dead_letter_database);
	}
	if (dead_letters) {
		dead_letters->Publish(last_commit.batch, are_elsewhere ? Json() : letters);
	}
}

void BatchRunner::CompactIfDue() {
	if (records_since_snapshot < std::max(*COMPACTION_RECORDS, records_per_snapshot)) {
		return;
	}
	auto snapshot = last_commit;
	snapshot.is_snapshot = true;
	snapshot.offsets = inputs.Snapshot();
	log_compacted.Reach();
	checkpoint->Compact(snapshot);
	records_since_snapshot = 0;
	records_per_snapshot = RecordsPerSnapshot(snapshot);
}

void BatchRunner::ThrowIfReplaced(const std::exception &error) {
	if (!query.settings.checkpoint.IsRemote() || IsTransient(error)) {
		return;
	}
	if (queue) {
		Rewind();
	}
	checkpoint->Fence();
}

void BatchRunner::RecordError(const string &message) noexcept {
	try {
		checkpoint->RecordError({{"message", message}, {"at_us", Timestamp::GetCurrentTimestamp().value}});
	} catch (...) { // NOLINT(bugprone-empty-catch): the store may be what failed, and the error is reported in any case
	}
}

} // namespace keyjoin
