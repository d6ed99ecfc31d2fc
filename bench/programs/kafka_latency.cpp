// Usage: kafka_latency BROKERS FROM_TOPIC TO_TOPIC EVENTS_PER_SECOND WARM_UP_SECONDS SECONDS CUSTOMERS
// Sends events to one topic, and times each from when it was due until a read_committed consumer of the other has it.
// Prints the median and the 99th percentile, in milliseconds.

#include "kafka_tools.hpp"

#include <algorithm>
#include <chrono>
#include <format>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;

int main(int count, char **arguments) { // NOLINT(bugprone-exception-escape): a crash is the right report here
	Require(count == 8, "wrong arguments");
	const auto rate = std::stol(arguments[4]);
	const auto warm_up_events = rate * std::stol(arguments[5]);
	const auto events = warm_up_events + rate * std::stol(arguments[6]);
	const auto customers = std::stol(arguments[7]);
	auto *producer = OpenKafka(RD_KAFKA_PRODUCER, arguments[1], {{"linger.ms", "0"}, {"enable.idempotence", "true"}});
	auto *consumer = OpenConsumer(arguments[1], arguments[3]);
	const auto start = Clock::now();
	// In bursts of a millisecond.
	const auto due = [&](int64_t event) {
		return start + std::chrono::milliseconds(event * 1000 / rate);
	};

	const std::jthread sender([&] {
		for (int64_t event = 0; event < events; event++) {
			std::this_thread::sleep_until(due(event));
			const auto json = std::format(
			    R"({{"event_id":{},"customer_id":{},"amount":12.5,"ts":"2026-01-01 00:00:00","sku":"sku-1"}})", event,
			    1 + event * 2654435761 % customers);
			Produce(producer, arguments[2], json.data(), json.size());
		}
	});
	std::vector<double> latencies_ms;
	for (int64_t event = 0; event < events; event++) {
		auto *message = rd_kafka_consumer_poll(consumer, 60000);
		Require(message && message->err == RD_KAFKA_RESP_ERR_NO_ERROR, "an event did not arrive");
		const std::string_view json(static_cast<const char *>(message->payload), message->len);
		Require(json.starts_with(std::format(R"({{"event_id":{},)", event)),
		        "an event is lost, doubled or out of order");
		if (event >= warm_up_events) {
			latencies_ms.push_back(std::chrono::duration<double, std::milli>(Clock::now() - due(event)).count());
		}
		rd_kafka_message_destroy(message);
	}
	std::ranges::sort(latencies_ms);
	std::cout << latencies_ms[latencies_ms.size() / 2] << " " << latencies_ms[latencies_ms.size() * 99 / 100] << "\n"
	          << std::flush;
	std::quick_exit(0);
}
