// Usage: floor_redis PORT PASSWORD KEYS_FILE PIPELINE_DEPTH CONNECTIONS
// A bare pipelined hiredis client fetches the hash `customer:<id>` of each 64-bit id in the file.
// Prints the seconds and the number of hashes found.

#include <atomic>
#include <chrono>
#include <fstream>
#include <hiredis/hiredis.h>
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

static std::vector<std::string> ReadKeys(const char *path) {
	std::ifstream file(path, std::ios::binary);
	std::vector<std::string> keys;
	for (int64_t id = 0; file.read(reinterpret_cast<char *>(&id), sizeof(id));) {
		keys.push_back("customer:" + std::to_string(id));
	}
	return keys;
}

static int64_t Fetch(redisContext *connection, std::span<const std::string> keys) {
	for (auto &key : keys) {
		const char *words[] {"HGETALL", key.c_str()};
		redisAppendCommandArgv(connection, 2, words, nullptr);
	}
	int64_t found = 0;
	for (size_t i = 0; i < keys.size(); i++) {
		void *reply = nullptr;
		if (redisGetReply(connection, &reply) != REDIS_OK) {
			std::quick_exit(1);
		}
		found += static_cast<redisReply *>(reply)->elements > 0 ? 1 : 0;
		freeReplyObject(reply);
	}
	return found;
}

int main(int count, char **arguments) { // NOLINT(bugprone-exception-escape): a crash is the right report here
	if (count != 6) {
		return 2;
	}
	const auto keys = ReadKeys(arguments[3]);
	const auto depth = std::stoul(arguments[4]);
	std::atomic<size_t> next = 0;
	std::atomic<int64_t> found = 0;
	const auto work = [&] {
		auto *connection = redisConnect("127.0.0.1", std::stoi(arguments[1]));
		freeReplyObject(redisCommand(connection, "AUTH %s", arguments[2]));
		for (auto first = next.fetch_add(depth); first < keys.size(); first = next.fetch_add(depth)) {
			found += Fetch(connection, std::span(keys).subspan(first, std::min(depth, keys.size() - first)));
		}
		redisFree(connection);
	};
	const auto start = std::chrono::steady_clock::now();
	{
		std::vector<std::jthread> threads(std::stoul(arguments[5]));
		for (auto &thread : threads) {
			thread = std::jthread(work);
		}
	}
	std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << " " << found
	          << "\n";
	return 0;
}
