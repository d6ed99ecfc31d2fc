#pragma once

#include "common/secrets.hpp"

namespace keyjoin {

using KafkaConfig = std::map<string, string>;

//! How to reach a cluster.
struct KafkaSettings {
	//! Takes `config`, `secret` and `timeout`, and checks each setting's name and value.
	KafkaSettings(ClientContext &context, const string &brokers, Options &options);
	static void RegisterSecret(ExtensionLoader &loader);

	//! Sorted, and separated by commas.
	string brokers;
	SecretFields secret;
	KafkaConfig config;
	Duration timeout;
	//! Once the cluster has let us in, a failed handshake is more likely an outage than wrong credentials.
	shared_ptr<atomic<bool>> was_admitted = make_shared_ptr<atomic<bool>>(false);
};

//! Throws INVALID_OPTION unless Kafka allows this name.
void CheckTopicName(const Options &options, const string &topic);

} // namespace keyjoin
