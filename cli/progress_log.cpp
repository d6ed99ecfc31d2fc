#include "progress_log.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/options.hpp"
#include "base/text.hpp"
#include "duckdb/common/types/timestamp.hpp"
#include "terminal.hpp"

#include <iostream>
#include <unistd.h>

namespace keyjoin {

static string Now() {
	const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
	return std::format("{:%FT%T}Z", now);
}

static string Grouped(idx_t number) {
	auto digits = to_string(number);
	for (auto position = digits.size(); position > 3;) {
		digits.insert(position -= 3, ",");
	}
	return digits;
}

static string CacheSummary(const PipelineStatus &status) {
	const auto total = [&](string_view name) {
		return static_cast<double>(MetricOrZero(status.metrics, name));
	};
	const auto keys = total("cache.hits") + total("cache.misses");
	auto text = keys == 0 ? "" : std::format(", {:.1f}% cached", 100 * total("cache.hits") / keys);
	auto &last = status.last_batch.metrics;
	if (const auto checks = MetricOrZero(last, "feed.checks")) {
		text += std::format(", feed lag {} ms, {} invalidations, {} restarts",
		                    MetricOrZero(last, "feed.lag_us") / checks / 1000, total("cache.invalidations"),
		                    total("feed.restarts"));
	}
	return text;
}

static string StateSummary(const StateProgress &state) {
	auto text = state.watermark ? ", watermark " + Value::TIMESTAMP(timestamp_t(*state.watermark)).ToString()
	                            : ", no watermark yet";
	text += state.held_by.empty() ? "" : " (held by " + state.held_by + ")";
	return text + ", " + Grouped(state.open_windows) + " open windows, " + Grouped(state.late_rows) +
	       " late rows, state " + StringUtil::BytesToHumanReadableString(state.bytes);
}

static string Summary(const PipelineStatus &status) {
	auto text = Grouped(status.input_rows) + " rows in, " + Grouped(status.output_rows) + " out, " +
	            Grouped(static_cast<idx_t>(RowsPerSecond(status.input_rows, status.busy_time))) + " rows/s";
	if (status.IsActive() && !status.backlog_unit.empty()) {
		text += ", backlog " + Grouped(status.backlog) + " " + status.backlog_unit;
	}
	if (const auto rate = status.MatchRate()) {
		text += std::format(", {:.1f}% matched", *rate * 100);
	}
	text += CacheSummary(status);
	text += status.query_state ? StateSummary(*status.query_state) : "";
	if (const auto bad_records = MetricOrZero(status.metrics, "stream.bad_records")) {
		text += ", " + Grouped(static_cast<idx_t>(bad_records)) + " bad records";
	}
	return status.missed_keys.empty() ? text : text + ", missed " + MissedKeys::Describe(status.missed_keys);
}

static string JsonLine(const string &event, Json fields) {
	fields["event"] = event;
	fields["timestamp"] = Now();
	return fields.dump(-1, ' ', false, Json::error_handler_t::replace);
}

//! With the field names of Spark's StreamingQueryProgress, where they fit.
static Json ProgressRecord(const PipelineStatus &status) {
	auto &batch = status.last_batch;
	Json record {{"id", status.id},
	             {"name", status.name},
	             {"batchId", batch.number},
	             {"batchDuration", batch.duration / 1ms},
	             {"durationMs", {{"triggerExecution", batch.duration / 1ms}}},
	             {"numInputRows", batch.input_rows},
	             {"inputRowsPerSecond", RowsPerSecond(batch.input_rows, batch.elapsed)},
	             {"processedRowsPerSecond", RowsPerSecond(batch.input_rows, batch.duration)},
	             {"sink", {{"description", status.sink}, {"numOutputRows", batch.output_rows}}},
	             {"backlog", status.backlog},
	             {"metrics", batch.metrics}};
	for (idx_t i = 0; i < status.sources.size(); i++) {
		record["sources"].push_back({{"description", status.sources[i]}, {"endOffset", Json::parse(batch.offsets[i])}});
	}
	for (auto &[name, value] : status.query_state ? status.query_state->Fields() : child_list_t<Value>()) {
		record["state"][name] = value.IsNull()             ? Json()
		                        : value.type().IsNumeric() ? Json(value.GetValue<int64_t>())
		                                                   : Json(value.ToString());
	}
	if (!status.missed_keys.empty()) {
		record["missedKeys"] = status.missed_keys;
	}
	return record;
}

ProgressLog::ProgressLog(bool as_json) : as_json(as_json), is_terminal(!as_json && isatty(STDERR_FILENO) == 1) {
}

void ProgressLog::Pipeline(PipelineEvent event, const PipelineStatus &status) {
	const lock_guard<mutex> guard(lock);
	const auto prefix = (is_terminal ? "" : Now() + " ") + status.name + ": ";
	Json fields {{"id", status.id}, {"name", status.name}};
	switch (event) {
	case PipelineEvent::STANDING_BY:
		live_parts.erase(status.name);
		return Line(as_json ? JsonLine("standby", fields) : prefix + "standing by, as another process runs it");
	case PipelineEvent::STARTED: {
		const auto after = status.last_batch.number;
		fields["lastBatchId"] = after;
		return Line(as_json ? JsonLine("started", fields)
		                    : prefix + (after == 0 ? "started" : "resumed after batch " + to_string(after)));
	}
	case PipelineEvent::BATCH_COMMITTED:
		return as_json ? Line(JsonLine("progress", ProgressRecord(status))) : Batch(status);
	case PipelineEvent::ATTEMPT_FAILED:
		fields["message"] = status.last_error.RawMessage();
		return Line(as_json ? JsonLine("retrying", fields)
		                    : prefix + "will try again: " + status.last_error.RawMessage());
	case PipelineEvent::STALLED:
		fields["stalledSeconds"] = status.stalled_for / 1s;
		fields["backlog"] = status.backlog;
		return Line(as_json
		                ? JsonLine("stalled", fields)
		                : prefix + "no progress for " + FormatDuration(status.stalled_for) + ", " + Summary(status));
	case PipelineEvent::ENDED:
		live_parts.erase(status.name);
		fields["state"] = StateName(status.state);
		Line(as_json ? JsonLine("ended", fields)
		             : prefix + StateName(status.state) + " after batch " + to_string(status.last_batch.number) + ", " +
		                   Summary(status));
		// One that ends by itself may have a statement waiting for it, which reports the error.
		if (keeps_to_events && status.state == PipelineState::FAILED && !status.ends_by_itself) {
			Line(status.last_error.RawMessage());
		}
	}
}

void ProgressLog::Batch(const PipelineStatus &status) {
	if (keeps_to_events) {
		return;
	}
	const auto text = status.name + ": batch " + to_string(status.last_batch.number) + ", " + Summary(status);
	// Rows that are printed to the same terminal would run into the live line.
	if (is_terminal && (status.sink != "stdout" || isatty(STDOUT_FILENO) == 0)) {
		live_parts[status.name] = text;
		ShowLiveLine();
	} else if (auto &next = next_report_at[status.name]; !is_terminal && Clock::now() >= next) {
		next = Clock::now() + 1s;
		Line(Now() + " " + text);
	}
}

void ProgressLog::Warning(const string &text) {
	const lock_guard<mutex> guard(lock);
	Line(as_json ? JsonLine("warning", {{"message", text}}) : "warning: " + text);
}

void ProgressLog::Error(const ErrorData &named_error, const string &where) {
	const lock_guard<mutex> guard(lock);
	live_parts.clear();
	auto &definition = *DefinitionOf(named_error);
	Line(as_json ? JsonLine("error", {{"error", definition.name},
	                                  {"sqlstate", definition.sqlstate},
	                                  {"message", named_error.RawMessage()},
	                                  {"where", where}})
	             : named_error.RawMessage() + (where.empty() ? "" : "\n  in " + where));
}

void ProgressLog::KeepToEvents() {
	const lock_guard<mutex> guard(lock);
	keeps_to_events = true;
}

void ProgressLog::SetHolding(bool holds) {
	const lock_guard<mutex> guard(lock);
	if (held_lines && !held_lines->empty()) {
		std::cerr << ERASE_LINE + *held_lines;
	}
	held_lines = holds ? optional<string>("") : std::nullopt;
}

bool ProgressLog::HasHeldLines() {
	const lock_guard<mutex> guard(lock);
	return held_lines && !held_lines->empty();
}

void ProgressLog::Line(const string &text) {
	if (held_lines) {
		*held_lines += text + "\n";
		return;
	}
	std::cerr << (std::exchange(is_live_line_shown, false) ? ERASE_LINE : "") + text + "\n";
	ShowLiveLine();
}

void ProgressLog::ShowLiveLine() {
	if (live_parts.empty()) {
		return;
	}
	auto text = JoinWith(live_parts, " | ", [](auto &part) { return part.second; });
	// A line that wraps cannot be erased.
	if (const auto columns = WindowSize::Of(STDERR_FILENO).columns; columns > 1) {
		text = ValidUtf8(text.substr(0, columns - 1));
	}
	std::cerr << ERASE_LINE + text;
	is_live_line_shown = true;
}

} // namespace keyjoin
