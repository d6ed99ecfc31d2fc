#include "connectors/kafka/kafka_client.hpp"

#include "common/error.hpp"

#include <ranges>

namespace keyjoin {

PartitionList ToPartitionList(const KafkaOffsets &offsets) {
	PartitionList list(rd_kafka_topic_partition_list_new(NumericCast<int>(offsets.size())),
	                   rd_kafka_topic_partition_list_destroy);
	for (auto &[partition, offset] : offsets) {
		rd_kafka_topic_partition_list_add(list.get(), partition.first.c_str(), partition.second)->offset = offset;
	}
	return list;
}

static rd_kafka_resp_err_t AskForOffsets(rd_kafka_t *handle, decltype(&rd_kafka_committed) call, KafkaOffsets &offsets,
                                         int wait_ms) {
	const auto list = ToPartitionList(offsets);
	auto code = offsets.empty() ? RD_KAFKA_RESP_ERR_NO_ERROR : call(handle, list.get(), wait_ms);
	for (auto &entry : std::span(list->elems, offsets.size())) {
		code = code == RD_KAFKA_RESP_ERR_NO_ERROR ? entry.err : code;
		offsets[{entry.topic, entry.partition}] = entry.offset;
	}
	return code;
}

static bool IsLasting(rd_kafka_resp_err_t code) {
	static constexpr std::array LASTING {RD_KAFKA_RESP_ERR__AUTHENTICATION,
	                                     RD_KAFKA_RESP_ERR__INVALID_ARG,
	                                     RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE,
	                                     RD_KAFKA_RESP_ERR__BAD_COMPRESSION,
	                                     RD_KAFKA_RESP_ERR__BAD_MSG,
	                                     RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED,
	                                     RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
	                                     RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED,
	                                     RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
	                                     RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
	                                     RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION,
	                                     RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE,
	                                     RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE,
	                                     RD_KAFKA_RESP_ERR_INVALID_RECORD,
	                                     RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT,
	                                     RD_KAFKA_RESP_ERR_POLICY_VIOLATION};
	return std::ranges::count(LASTING, code) > 0;
}

KafkaClient::KafkaClient(rd_kafka_type_t type, const KafkaSettings &settings, const KafkaConfig &defaults,
                         const KafkaConfig &fixed)
    : settings(settings) {
	const KafkaConfig common {{"bootstrap.servers", settings.brokers},
	                          {"client.id", "keyjoin"},
	                          {"socket.nagle.disable", "true"},
	                          {"socket.keepalive.enable", "true"},
	                          {"reconnect.backoff.max.ms", "2000"},
	                          {"enable.metrics.push", "false"},
	                          // OpenSSL's own default is a folder on the machine that built it.
	                          {"ssl.ca.location", "probe"}};
	std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> config(rd_kafka_conf_new(),
	                                                                          rd_kafka_conf_destroy);
	std::array<char, 512> reason {};
	for (const auto *layer : {&common, &defaults, &settings.config, &fixed}) {
		for (auto &[name, value] : *layer) {
			if (rd_kafka_conf_set(config.get(), name.c_str(), value.c_str(), reason.data(), reason.size()) !=
			    RD_KAFKA_CONF_OK) {
				Fail(RD_KAFKA_RESP_ERR__INVALID_ARG, reason.data());
			}
		}
	}
	rd_kafka_conf_set_opaque(config.get(), this);
	if (!settings.config.contains("debug")) {
		rd_kafka_conf_set_log_cb(config.get(), nullptr);
	}
	rd_kafka_conf_set_error_cb(config.get(), [](rd_kafka_t *, int code, const char *text, void *self) {
		auto &client = *static_cast<KafkaClient *>(self);
		client.last_trouble =
		    code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || client.handshake_failed ? client.last_trouble : text;
		client.handshake_failed |= !*client.settings.was_admitted &&
		                           (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL);
	});
	rd_kafka_conf_set_dr_msg_cb(config.get(), [](rd_kafka_t *, const rd_kafka_message_t *message, void *self) {
		auto &first = static_cast<KafkaClient *>(self)->delivery_failure;
		first = first == RD_KAFKA_RESP_ERR_NO_ERROR ? message->err : first;
	});
	handle = rd_kafka_new(type, config.get(), reason.data(), reason.size());
	if (!handle) {
		Fail(RD_KAFKA_RESP_ERR__INVALID_ARG, reason.data());
	}
	std::ignore = config.release();
}

KafkaClient::~KafkaClient() {
	// We never join a group, and closing a consumer would wait for its coordinator.
	rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

void KafkaClient::Serve(Duration wait) {
	rd_kafka_poll(handle, static_cast<int>(wait / 1ms));
	if (handshake_failed) {
		Fail(RD_KAFKA_RESP_ERR__AUTHENTICATION, last_trouble);
	}
	if (delivery_failure != RD_KAFKA_RESP_ERR_NO_ERROR) {
		Fail(delivery_failure);
	}
}

void KafkaClient::Fail(rd_kafka_resp_err_t code, const string &details) const {
	const auto subject = "Kafka at " + settings.brokers;
	const auto reason = details.empty() ? rd_kafka_err2str(code) : details;
	if (IsLasting(code)) {
		throw NamedError("KAFKA.REJECTED", {subject, reason});
	}
	throw NamedError("KAFKA.UNAVAILABLE", {subject, last_trouble.empty() ? reason : reason + "; " + last_trouble});
}

void KafkaClient::Repeat(const Cancellation &cancellation, const std::function<rd_kafka_resp_err_t(int)> &call) {
	// A call cannot be interrupted, so each waits only so long. The wait grows, for a distant cluster.
	static constexpr Duration LONGEST_WAIT = 2s;
	const auto end = Clock::now() + settings.timeout;
	for (Duration wait = 250ms;; wait = std::min(wait * 2, LONGEST_WAIT)) {
		// Cancelling is left to the sleep below, so that a commit that can finish does.
		const auto code = call(static_cast<int>(wait / 1ms));
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
			*settings.was_admitted = true;
			handshake_failed = false;
			last_trouble.clear();
			return;
		}
		Serve();
		if (IsLasting(code) || Clock::now() >= end) {
			Fail(code);
		}
		cancellation.Sleep(code == RD_KAFKA_RESP_ERR__TIMED_OUT ? 0ms : 50ms);
	}
}

void KafkaClient::RepeatChecked(const Cancellation &cancellation, const std::function<rd_kafka_error_t *(int)> &call) {
	Repeat(cancellation, [&](int wait_ms) {
		const std::unique_ptr<rd_kafka_error_t, decltype(&rd_kafka_error_destroy)> error(call(wait_ms),
		                                                                                 rd_kafka_error_destroy);
		if (error && rd_kafka_error_is_retriable(error.get()) == 0) {
			Serve();
			Fail(rd_kafka_error_code(error.get()), rd_kafka_error_string(error.get()));
		}
		return rd_kafka_error_code(error.get());
	});
}

rd_kafka_resp_err_t KafkaClient::ListPartitions(const string &name, int wait_ms, KafkaOffsets &partitions) {
	const std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)> topic(
	    rd_kafka_topic_new(handle, name.c_str(), nullptr), rd_kafka_topic_destroy);
	const rd_kafka_metadata_t *reply = nullptr;
	if (const auto code = topic ? rd_kafka_metadata(handle, 0, topic.get(), &reply, wait_ms) : rd_kafka_last_error();
	    !reply) {
		return code;
	}
	const std::unique_ptr<const rd_kafka_metadata_t, decltype(&rd_kafka_metadata_destroy)> metadata(
	    reply, rd_kafka_metadata_destroy);
	if (metadata->topic_cnt != 1) {
		return RD_KAFKA_RESP_ERR__PARTIAL;
	}
	for (int32_t partition = 0; partition < metadata->topics->partition_cnt; partition++) {
		partitions[{name, partition}] = 0;
	}
	return metadata->topics->err;
}

KafkaOffsets KafkaClient::Partitions(const vector<string> &topics, const Cancellation &cancellation) {
	// A topic that was just created takes a moment to reach every broker.
	static constexpr int ASKS_FOR_A_NEW_TOPIC = 30;
	KafkaOffsets partitions;
	for (auto &topic : topics) {
		int denials = 0;
		Repeat(cancellation, [&](int wait_ms) {
			const auto code = ListPartitions(topic, wait_ms, partitions);
			if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && ++denials == ASKS_FOR_A_NEW_TOPIC) {
				throw NamedError("KAFKA.UNKNOWN_TOPIC", {topic, settings.brokers});
			}
			return code;
		});
	}
	return partitions;
}

optional<KafkaOffsets> KafkaClient::TryEnds(const vector<string> &topics, Duration wait) {
	KafkaOffsets partitions;
	const auto is_listed = [&](auto &topic) {
		return ListPartitions(topic, static_cast<int>(wait / 1ms), partitions) == RD_KAFKA_RESP_ERR_NO_ERROR;
	};
	if (!std::ranges::all_of(topics, is_listed)) {
		return std::nullopt;
	}
	std::ranges::fill(partitions | std::views::values, RD_KAFKA_OFFSET_END);
	const auto code = AskForOffsets(handle, rd_kafka_offsets_for_times, partitions, static_cast<int>(wait / 1ms));
	return code == RD_KAFKA_RESP_ERR_NO_ERROR ? optional(partitions) : std::nullopt;
}

string KafkaClient::ClusterId() const {
	auto *text = rd_kafka_clusterid(handle, 0);
	string id = text ? text : "";
	rd_kafka_mem_free(handle, text);
	return id;
}

KafkaOffsets KafkaClient::Query(const KafkaOffsets &input, const Cancellation &cancellation,
                                decltype(&rd_kafka_committed) call) {
	KafkaOffsets output;
	Repeat(cancellation, [&](int wait_ms) { return AskForOffsets(handle, call, output = input, wait_ms); });
	return output;
}

KafkaOffsets KafkaClient::OffsetsAt(const KafkaOffsets &times, const Cancellation &cancellation) {
	return Query(times, cancellation, rd_kafka_offsets_for_times);
}

pair<int64_t, string> KafkaClient::CommittedWithNote(const TopicPartition &partition,
                                                     const Cancellation &cancellation) {
	pair<int64_t, string> answer;
	Repeat(cancellation, [&](int wait_ms) {
		const auto list = ToPartitionList({{partition, 0}});
		const auto code = rd_kafka_committed(handle, list.get(), wait_ms);
		auto &entry = *list->elems;
		const auto *note = static_cast<const char *>(entry.metadata);
		answer = {entry.offset, note ? string(note, strnlen(note, entry.metadata_size)) : ""};
		return code == RD_KAFKA_RESP_ERR_NO_ERROR ? entry.err : code;
	});
	return answer;
}

KafkaOffsets KafkaClient::Committed(const KafkaOffsets &partitions, const Cancellation &cancellation) {
	return Query(partitions, cancellation, rd_kafka_committed);
}

} // namespace keyjoin
