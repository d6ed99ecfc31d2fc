// Usage: floor_kafka_copy BROKERS FROM_TOPIC TO_TOPIC
// A bare transactional copy loop, without linger. Each poll takes all that has arrived, and is followed by a commit.

#include "kafka_tools.hpp"

int main(int count, char **arguments) { // NOLINT(bugprone-exception-escape): a crash is the right report here
	Require(count == 4, "wrong arguments");
	auto *consumer = OpenConsumer(arguments[1], arguments[2]);
	auto *producer = OpenKafka(RD_KAFKA_PRODUCER, arguments[1],
	                           {{"transactional.id", arguments[3]}, {"linger.ms", "0"}, {"retry.backoff.ms", "10"}});
	Require(rd_kafka_init_transactions(producer, -1));
	auto *group = rd_kafka_consumer_group_metadata(consumer);
	auto *offsets = rd_kafka_topic_partition_list_new(1);
	auto &position = rd_kafka_topic_partition_list_add(offsets, arguments[2], 0)->offset;
	while (auto *message = rd_kafka_consumer_poll(consumer, -1)) {
		Require(rd_kafka_begin_transaction(producer));
		for (; message; message = rd_kafka_consumer_poll(consumer, 0)) {
			Require(message->err == RD_KAFKA_RESP_ERR_NO_ERROR, rd_kafka_err2str(message->err));
			Produce(producer, arguments[3], message->payload, message->len);
			position = message->offset + 1;
			rd_kafka_message_destroy(message);
		}
		Require(rd_kafka_send_offsets_to_transaction(producer, offsets, group, -1));
		Require(rd_kafka_commit_transaction(producer, -1));
	}
	return 1;
}
