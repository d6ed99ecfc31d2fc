// Usage: delay_proxy TARGET_PORT ROUND_TRIP_MS
// Relays loopback connections, and holds all bytes back for half the round trip each way. Prints the port it listens
// on.
#include <arpa/inet.h>
#include <chrono>
#include <deque>
#include <iostream>
#include <netinet/tcp.h>
#include <poll.h>
#include <thread>
#include <unistd.h>

using Clock = std::chrono::steady_clock;

namespace {
struct Packet {
	Clock::time_point due;
	//! Empty at the end of the stream.
	std::string bytes;
};
} // namespace

static void Relay(int from, int to, Clock::duration delay) {
	const int on = 1;
	setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	std::deque<Packet> in_flight;
	std::string buffer(size_t {256} << 10, '\0');
	for (pollfd watched {from, POLLIN, 0}; watched.fd >= 0 || !in_flight.empty();) {
		const auto wait = in_flight.empty() ? Clock::duration {} : in_flight.front().due - Clock::now();
		const timespec timeout {0, std::max<int64_t>(std::chrono::nanoseconds(wait).count(), 0)};
		if (ppoll(&watched, 1, in_flight.empty() ? nullptr : &timeout, nullptr) > 0) {
			const auto size = static_cast<size_t>(std::max<ssize_t>(read(from, buffer.data(), buffer.size()), 0));
			in_flight.push_back({Clock::now() + delay, buffer.substr(0, size)});
			watched.fd = size > 0 ? from : -1;
		}
		for (; !in_flight.empty() && in_flight.front().due <= Clock::now(); in_flight.pop_front()) {
			send(to, in_flight.front().bytes.data(), in_flight.front().bytes.size(), MSG_NOSIGNAL);
		}
	}
	shutdown(to, SHUT_WR);
}

static void Serve(int client, sockaddr_in target, Clock::duration delay) {
	const int server = socket(AF_INET, SOCK_STREAM, 0);
	if (server >= 0 && connect(server, reinterpret_cast<sockaddr *>(&target), sizeof(target)) == 0) {
		const std::jthread replies(Relay, server, client, delay);
		Relay(client, server, delay);
	}
	close(server);
	close(client);
}

int main(int count, char **arguments) { // NOLINT(bugprone-exception-escape): a crash is the right report here
	sockaddr_in address {.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	if (count != 3 || listener < 0 || bind(listener, reinterpret_cast<sockaddr *>(&address), size) != 0 ||
	    listen(listener, SOMAXCONN) != 0 || getsockname(listener, reinterpret_cast<sockaddr *>(&address), &size) != 0) {
		return 2;
	}
	std::cout << ntohs(address.sin_port) << "\n" << std::flush;
	address.sin_port = htons(static_cast<uint16_t>(std::stoi(arguments[1])));
	const std::chrono::microseconds delay(std::stoi(arguments[2]) * 500);
	for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0;) {
		std::thread(Serve, client, address, delay).detach();
	}
	return 1;
}
