#include "common/error.hpp"
#include "common/text.hpp"
#include "connectors/kafka/group_progress.hpp"
#include "connectors/kafka/kafka_source.hpp"
#include "stream/batch_context.hpp"

#include <ranges>

namespace keyjoin {

static string GroupOf(ClientContext &context, const KafkaSource &source) {
	const auto pipeline = BatchContext::Of(context);
	return !source.group.empty() ? source.group : pipeline ? "keyjoin-" + pipeline->pipeline_name : "keyjoin";
}

static KafkaConfig ConsumerDefaults() {
	return {{"auto.offset.reset", "error"},
	        {"isolation.level", "read_committed"},
	        // The end of a partition is reported only after a fetch that finds nothing.
	        {"fetch.wait.max.ms", "100"},
	        // Fetch the next batch while this one runs, and do not rest for a second whenever the queue is full.
	        {"queued.min.messages", "200000"},
	        {"fetch.queue.backoff.ms", "10"}};
}

namespace {

//! Assigns itself every partition, and joins no group.
//! Its offsets are {"cluster": id, "topics": {topic: {partition: the next offset}}}, for all partitions.
class KafkaCursor : public StreamCursor {
public:
	KafkaCursor(ClientContext &context, const KafkaSource &source, bool reports_progress)
	    : source(source), group(GroupOf(context, source)),
	      consumer(RD_KAFKA_CONSUMER, source.settings, ConsumerDefaults(),
	               {{"group.id", group}, {"enable.auto.commit", "false"}, {"enable.partition.eof", "true"}}),
	      queue(rd_kafka_queue_get_consumer(consumer.Handle()), rd_kafka_queue_destroy),
	      progress(reports_progress ? make_uniq<GroupProgress>(context, consumer, group) : nullptr) {
	}
	~KafkaCursor() override { // NOLINT(bugprone-exception-escape): only if memory runs out
		if (progress && has_started && !failing_since) {
			progress->ReportLast(done);
		}
	}

	void MarkDone(const Json &offsets) override {
		cluster = offsets.at("cluster");
		for (auto &[topic, partitions] : offsets.at("topics").items()) {
			for (auto &[partition, offset] : partitions.items()) {
				const auto number = ParseInteger(partition).value_or(-1);
				if (number < 0 || !std::in_range<int32_t>(number)) {
					throw NamedError("CHECKPOINT.DAMAGED", {"the offsets of " + topic, partition + " is no partition"});
				}
				done[{topic, static_cast<int32_t>(number)}] = offset;
			}
		}
	}

	Json Snapshot() const override {
		return ToJson(done);
	}

	Json StartingOffsets(const Cancellation &cancellation) override {
		const auto partitions = consumer.Partitions(source.topics, cancellation);
		cluster = consumer.ClusterId();
		return ToJson(source.start.Resolve(consumer, group, partitions, cancellation));
	}

	void EndAtCurrentInput(const Cancellation &cancellation) override {
		Start(cancellation);
		auto found = AllAt(positions, RD_KAFKA_OFFSET_END, cancellation);
		for (auto &[partition, end] : found) {
			if (positions[partition] > end) {
				ThrowOffsetsLost(partition);
			}
		}
		ends = std::move(found);
	}

	shared_ptr<StreamBatch> Next(Duration max_wait, const Cancellation &cancellation) override {
		Start(cancellation);
		consumer.Serve();
		if (progress) {
			progress->Report(done);
		}
		Gather(max_wait, cancellation);
		WatchCluster();
		// Transaction markers move the position without a row. Were that never stored, retention would seem to
		// have taken unread offsets.
		const bool has_moved = positions != handed_out && (IsAtEnd() || Clock::now() >= handed_out_at + 1s);
		if (gathered->message_count == 0 && !has_moved) {
			return nullptr;
		}
		handed_out = positions;
		handed_out_at = Clock::now();
		gathered->offsets = ToJson(positions);
		was_batch_full = IsBatchFull();
		return std::exchange(gathered, make_shared_ptr<KafkaBatch>());
	}

	bool HasEnded() const override {
		return IsAtEnd() && positions == handed_out;
	}

	idx_t Backlog() const override {
		int64_t backlog = 0;
		for (auto &[partition, position] : positions) {
			int64_t low = 0;
			int64_t high = ends ? ends->at(partition) : 0;
			if (!ends) {
				rd_kafka_get_watermark_offsets(consumer.Handle(), partition.first.c_str(), partition.second, &low,
				                               &high);
			}
			backlog += std::max<int64_t>(high - position, 0);
		}
		return static_cast<idx_t>(backlog);
	}

	//! A live topic is always a few messages ahead. A batch for those would put a commit before the ones that follow.
	bool IsBehind() const override {
		return was_batch_full && Backlog() > 0;
	}

private:
	//! The partition of the last message, as runs of them come from one.
	struct CurrentPartition {
		const rd_kafka_topic_t *topic_handle = nullptr;
		int32_t number = 0;
		uint32_t topic = 0;
		int64_t *position = nullptr;
		int64_t end = 0;
	};

	Json ToJson(const KafkaOffsets &offsets) const {
		auto topics = Json::object();
		for (auto &[partition, offset] : offsets) {
			topics[partition.first][to_string(partition.second)] = offset;
		}
		return {{"cluster", cluster}, {"topics", std::move(topics)}};
	}

	bool IsAtEnd() const {
		return ends &&
		       std::ranges::all_of(*ends, [&](auto &entry) { return positions.at(entry.first) >= entry.second; });
	}

	[[noreturn]] void ThrowOffsetsLost(const TopicPartition &partition) const {
		throw NamedError("KAFKA.OFFSETS_LOST",
		                 {partition.first, to_string(partition.second), to_string(positions.at(partition))});
	}

	void Start(const Cancellation &cancellation) {
		if (has_started) {
			return;
		}
		if (done.empty()) {
			MarkDone(StartingOffsets(cancellation));
		}
		auto partitions = consumer.Partitions(source.topics, cancellation);
		if (const auto actual = consumer.ClusterId(); actual != cluster) {
			throw NamedError("KAFKA.OTHER_CLUSTER", {source.settings.brokers, actual, cluster});
		}
		Assign(WithinTheLog(done, cancellation));
		handed_out = done;
		// A partition that the checkpoint lacks was added since, so all of it is new.
		Assign(partitions);
		next_look_at = Clock::now() + LOOK_INTERVAL;
		has_started = true;
	}

	//! Applies `auto.offset.reset` to offsets beyond the end. librdkafka would only once it fetches.
	KafkaOffsets WithinTheLog(KafkaOffsets offsets, const Cancellation &cancellation) {
		const auto policy = source.settings.config.find("auto.offset.reset");
		if (policy == source.settings.config.end() || policy->second == "error") {
			return offsets;
		}
		const bool skips_to_end = policy->second == "latest" || policy->second == "largest" || policy->second == "end";
		const auto targets =
		    AllAt(offsets, skips_to_end ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING, cancellation);
		for (auto &[partition, end] : AllAt(offsets, RD_KAFKA_OFFSET_END, cancellation)) {
			offsets[partition] = offsets[partition] > end ? targets.at(partition) : offsets[partition];
		}
		return offsets;
	}

	KafkaOffsets AllAt(KafkaOffsets partitions, int64_t time, const Cancellation &cancellation) {
		std::ranges::fill(partitions | std::views::values, time);
		return consumer.OffsetsAt(partitions, cancellation);
	}

	void Assign(KafkaOffsets partitions) {
		std::erase_if(partitions, [&](auto &entry) { return positions.contains(entry.first); });
		if (!partitions.empty()) {
			consumer.RepeatChecked(Cancellation(), [&](int) {
				return rd_kafka_incremental_assign(consumer.Handle(), ToPartitionList(partitions).get());
			});
			positions.insert(partitions.begin(), partitions.end());
			handed_out.insert(partitions.begin(), partitions.end());
		}
	}

	//! One that was behind at the last look and has not moved, although we have read all that was fetched.
	optional<TopicPartition> FindStuckPartition(const KafkaOffsets &latest) {
		optional<TopicPartition> stuck;
		const auto earlier = std::exchange(behind_at_last_look, {});
		for (auto &[partition, position] : positions) {
			if (latest.contains(partition) && position < latest.at(partition)) {
				behind_at_last_look[partition] = position;
				stuck =
				    has_drained && earlier.contains(partition) && earlier.at(partition) == position ? partition : stuck;
			}
		}
		has_drained = false;
		return stuck;
	}

	//! Finds new partitions. It also notices an outage, through which librdkafka would wait in silence.
	void WatchCluster() {
		if (Clock::now() < next_look_at) {
			return;
		}
		const auto asked_at = Clock::now();
		auto latest = consumer.TryEnds(source.topics, failing_since ? 2s : 500ms);
		const auto stuck = latest ? FindStuckPartition(ends.value_or(*latest)) : std::nullopt;
		if (latest && !ends) {
			std::ranges::fill(*latest | std::views::values, 0);
			Assign(*latest);
		}
		if (latest && !stuck) {
			failing_since.reset();
			next_look_at = Clock::now() + LOOK_INTERVAL;
			return;
		}
		failing_since = failing_since.value_or(asked_at);
		if (Clock::now() >= *failing_since + source.settings.timeout) {
			consumer.Fail(RD_KAFKA_RESP_ERR__TIMED_OUT,
			              (stuck ? stuck->first + ", partition " + to_string(stuck->second) + ", could not be fetched"
			                     : "some partition's leader has not answered") +
			                  " for " + FormatDuration(source.settings.timeout));
		}
		next_look_at = Clock::now() + 500ms;
	}

	bool IsBatchFull() const {
		static constexpr idx_t MAX_BATCH_BYTES = idx_t {64} << 20;
		return gathered->message_count >= source.max_rows || gathered->byte_count >= MAX_BATCH_BYTES;
	}

	void Gather(Duration max_wait, const Cancellation &cancellation) {
		// Under a backlog, a batch waits for the fetches that fill it. Otherwise it takes what has arrived.
		static constexpr idx_t WORTH_WAITING_FOR = 5000;
		const auto give_up_at = Clock::now() + (ends ? 1s : 200ms);
		current = {};
		auto wait = max_wait;
		while (!IsBatchFull() && !IsAtEnd()) {
			cancellation.Check();
			if (Poll(wait)) {
				wait = {};
			} else if (Clock::now() < give_up_at && (ends || Backlog() > WORTH_WAITING_FOR)) {
				wait = Cancellation::POLL_INTERVAL;
			} else {
				return;
			}
		}
	}

	//! False if nothing came.
	bool Poll(Duration wait) {
		static constexpr idx_t MAX_MESSAGES = 1024;
		std::array<rd_kafka_message_t *, MAX_MESSAGES> messages {};
		// With a wait, librdkafka would not return until it had as many as were asked for.
		const auto wanted = wait > 0s ? 1 : std::min(MAX_MESSAGES, source.max_rows - gathered->message_count);
		const auto count =
		    rd_kafka_consume_batch_queue(queue.get(), static_cast<int>(wait / 1ms), messages.data(), wanted);
		const auto received = std::span(messages).first(static_cast<idx_t>(std::max<ssize_t>(count, 0)));
		const auto destroy = [&](void *) {
			std::ranges::for_each(received, rd_kafka_message_destroy);
		};
		const std::unique_ptr<void, decltype(destroy)> guard(this, destroy);
		for (const auto *message : received) {
			Accept(*message);
		}
		has_drained |= received.empty();
		return !received.empty();
	}

	void Accept(const rd_kafka_message_t &message) {
		if (message.err != RD_KAFKA_RESP_ERR_NO_ERROR && message.err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
			return CheckFetchError(message);
		}
		if (message.rkt != current.topic_handle || message.partition != current.number) {
			const TopicPartition partition(rd_kafka_topic_name(message.rkt), message.partition);
			current = {message.rkt, message.partition,
			           static_cast<uint32_t>(std::ranges::find(source.topics, partition.first) - source.topics.begin()),
			           &positions.at(partition), ends ? ends->at(partition) : NumericLimits<int64_t>::Maximum()};
		}
		if (message.err == RD_KAFKA_RESP_ERR_NO_ERROR && message.offset < current.end) {
			gathered->Add(message, current.topic);
			*current.position = message.offset + 1;
		} else {
			*current.position = std::min(message.offset, current.end);
		}
	}

	//! librdkafka fetches again after any other error, and so skips nothing.
	void CheckFetchError(const rd_kafka_message_t &message) const {
		switch (message.err) {
		case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
		case RD_KAFKA_RESP_ERR__LOG_TRUNCATION:
		case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
			ThrowOffsetsLost({rd_kafka_topic_name(message.rkt), message.partition});
		case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
		case RD_KAFKA_RESP_ERR__BAD_MSG:
		case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
		case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
			consumer.Fail(message.err, rd_kafka_message_errstr(&message));
		default:
			return;
		}
	}

	static constexpr Duration LOOK_INTERVAL = 2s;

	const KafkaSource &source;
	const string group;
	KafkaClient consumer;
	const std::unique_ptr<rd_kafka_queue_t, decltype(&rd_kafka_queue_destroy)> queue;
	const unique_ptr<GroupProgress> progress;

	string cluster;
	// In each partition, done <= handed_out <= positions.
	KafkaOffsets done;
	KafkaOffsets handed_out;
	KafkaOffsets positions;
	optional<KafkaOffsets> ends;
	CurrentPartition current;
	//! The messages from `handed_out` to `positions`. They outlast an exception.
	shared_ptr<KafkaBatch> gathered = make_shared_ptr<KafkaBatch>();

	bool has_started = false;
	bool was_batch_full = false;
	Clock::time_point handed_out_at;
	Clock::time_point next_look_at;
	optional<Clock::time_point> failing_since;
	KafkaOffsets behind_at_last_look;
	bool has_drained = false;
};

} // namespace

unique_ptr<StreamCursor> OpenKafkaCursor(ClientContext &context, const KafkaSource &source, bool reports_progress) {
	return make_uniq<KafkaCursor>(context, source, reports_progress);
}

} // namespace keyjoin
