#include "connectors/redis/redis_connection.hpp"

#include "common/text.hpp"

namespace keyjoin {

void CheckRedisReply(const redisReply &reply) {
	if (reply.type != REDIS_REPLY_ERROR) {
		return;
	}
	const auto text = TextOf(reply);
	for (const auto *transient :
	     {"LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "ERR max number of clients"}) {
		if (text.starts_with(transient)) {
			throw StoreError(StoreError::UNAVAILABLE, Excerpt(text));
		}
	}
	throw StoreError(text.starts_with("WRONGTYPE") ? StoreError::BAD_REPLY : StoreError::REJECTED, Excerpt(text));
}

RedisConnection::RedisConnection(const string &address, const RedisSettings &settings, const Deadline &deadline)
    : stream(address, settings.uses_tls, settings.tls, deadline) {
	// hiredis would free its buffer each time that it runs empty.
	reader->maxbuf = 0;
	if (!settings.user.empty()) {
		Call({"AUTH", settings.user, settings.password}, deadline);
	} else if (!settings.password.empty()) {
		Call({"AUTH", settings.password}, deadline);
	}
	if (!settings.database.empty() && settings.database != "0") {
		Call({"SELECT", settings.database}, deadline);
	}
}

void RedisConnection::Queue(std::initializer_list<string_view> command) {
	const auto add_count = [&](char kind, idx_t count) {
		unsent.append(1, kind).append(std::to_string(count)).append("\r\n");
	};
	add_count('*', command.size());
	for (auto argument : command) {
		add_count('$', argument.size());
		unsent.append(argument).append("\r\n");
	}
}

void RedisConnection::Flush(const Deadline &deadline) {
	stream.Send(unsent, deadline);
	unsent.clear();
}

RedisReply RedisConnection::Receive(const Deadline &deadline) {
	void *reply = nullptr;
	while (redisReaderGetReply(reader.get(), &reply) == REDIS_OK && !reply) {
		// Small, because hiredis moves what is left of its buffer after each KiB.
		std::array<char, 16384> block;
		redisReaderFeed(reader.get(), block.data(), stream.Receive(block, deadline));
	}
	if (!reply) {
		throw StoreError(StoreError::BAD_REPLY, string("it does not speak Redis's protocol (") + reader->errstr + ")");
	}
	return {static_cast<redisReply *>(reply), freeReplyObject};
}

RedisReply RedisConnection::Call(std::initializer_list<string_view> command, const Deadline &deadline) {
	Queue(command);
	Flush(deadline);
	auto reply = Receive(deadline);
	CheckRedisReply(*reply);
	return reply;
}

} // namespace keyjoin
