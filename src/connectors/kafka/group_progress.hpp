#pragma once

#include "connectors/kafka/kafka_client.hpp"

namespace keyjoin {

//! Tells a consumer group how far a pipeline has committed, for lag tools. Nothing depends on its success.
class GroupProgress {
public:
	GroupProgress(ClientContext &context, KafkaClient &consumer, string group);

	//! Sends the offsets if they are new, at most once a second, and does not wait for the answer.
	void Report(const KafkaOffsets &offsets);
	//! Sends them now, and waits a moment for the answer.
	void ReportLast(const KafkaOffsets &offsets);

private:
	void Send(const KafkaOffsets &offsets);
	void CollectAnswer(Duration wait);

	ClientContext &context;
	KafkaClient &consumer;
	const string group;
	std::unique_ptr<rd_kafka_queue_t, decltype(&rd_kafka_queue_destroy)> answers;
	KafkaOffsets sent;
	bool awaits_answer = false;
	Clock::time_point next_report_at;
};

} // namespace keyjoin
