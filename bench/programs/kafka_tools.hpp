#pragma once

#include <array>
#include <cstdlib>
#include <iostream>
#include <librdkafka/rdkafka.h>
#include <map>
#include <string>

// What the benchmark's bare Kafka programs share. Any failure ends the process.

inline void Require(bool holds, const char *reason) {
	if (!holds) {
		std::cerr << reason << "\n";
		std::quick_exit(1);
	}
}

inline void Require(rd_kafka_error_t *error) {
	Require(error == nullptr, rd_kafka_error_string(error));
}

inline rd_kafka_t *OpenKafka(rd_kafka_type_t type, const char *brokers, std::map<std::string, std::string> settings) {
	settings.insert({{"bootstrap.servers", brokers}, {"socket.nagle.disable", "true"}, {"log_level", "0"}});
	auto *config = rd_kafka_conf_new();
	std::array<char, 512> reason {};
	for (auto &[name, value] : settings) {
		Require(rd_kafka_conf_set(config, name.c_str(), value.c_str(), reason.data(), reason.size()) ==
		            RD_KAFKA_CONF_OK,
		        reason.data());
	}
	auto *client = rd_kafka_new(type, config, reason.data(), reason.size());
	Require(client != nullptr, reason.data());
	return client;
}

//! Of committed messages in partition 0, from its start.
inline rd_kafka_t *OpenConsumer(const char *brokers, const char *topic) {
	auto *consumer =
	    OpenKafka(RD_KAFKA_CONSUMER, brokers,
	              {{"group.id", topic}, {"enable.auto.commit", "false"}, {"isolation.level", "read_committed"}});
	auto *partitions = rd_kafka_topic_partition_list_new(1);
	rd_kafka_topic_partition_list_add(partitions, topic, 0)->offset = 0;
	rd_kafka_assign(consumer, partitions);
	rd_kafka_topic_partition_list_destroy(partitions);
	return consumer;
}

inline void Produce(rd_kafka_t *producer, const char *topic, const void *value, size_t size) {
	const auto code = rd_kafka_producev(producer, RD_KAFKA_VTYPE_TOPIC, topic, RD_KAFKA_VTYPE_MSGFLAGS,
	                                    RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_VALUE, value, size, RD_KAFKA_VTYPE_END);
	Require(code == RD_KAFKA_RESP_ERR_NO_ERROR, rd_kafka_err2str(code));
}
