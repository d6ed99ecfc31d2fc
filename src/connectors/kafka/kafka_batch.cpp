#include "connectors/kafka/kafka_batch.hpp"

namespace keyjoin {

static constexpr idx_t MESSAGES_PER_PART = 8192;
static constexpr idx_t BYTES_PER_PART = idx_t {1} << 20;

KafkaMessages::KafkaMessages() : bytes(JSON_PADDING_BYTES, '\0') {
}

bool KafkaMessages::IsFull() const {
	return messages.size() == MESSAGES_PER_PART || bytes.size() >= BYTES_PER_PART;
}

KafkaMessages::Span KafkaMessages::Copy(const void *source, idx_t size) {
	if (!source) {
		return {-1, 0};
	}
	const auto start = bytes.size() - JSON_PADDING_BYTES;
	bytes.resize(bytes.size() + size);
	memcpy(&bytes[start], source, size);
	return {static_cast<int64_t>(size), start};
}

void KafkaMessages::Add(const rd_kafka_message_t &message, uint32_t topic) {
	const auto first_header = headers.size();
	rd_kafka_headers_t *list = nullptr;
	if (rd_kafka_message_headers(&message, &list) == RD_KAFKA_RESP_ERR_NO_ERROR) {
		const char *name = nullptr;
		const void *value = nullptr;
		for (size_t i = 0, size = 0;
		     rd_kafka_header_get_all(list, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR; i++) {
			headers.emplace_back(Copy(name, strlen(name)), Copy(value, size));
		}
	}
	messages.push_back({topic, message.partition, message.offset, rd_kafka_message_timestamp(&message, nullptr),
	                    Copy(message.key, message.key_len), Copy(message.payload, message.len),
	                    static_cast<uint32_t>(first_header), static_cast<uint32_t>(headers.size() - first_header)});
}

void KafkaBatch::Add(const rd_kafka_message_t &message, uint32_t topic) {
	if (parts.empty() || parts.back()->IsFull()) {
		parts.push_back(make_uniq<KafkaMessages>());
	}
	parts.back()->Add(message, topic);
	message_count++;
	byte_count += message.len + message.key_len;
}

} // namespace keyjoin
