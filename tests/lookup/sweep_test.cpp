#include "base/error.hpp"
#include "base/expected_batches.hpp"
#include "lookup/store/sweep_queue.hpp"
#include "tests/support/fake_store.hpp"

#include <future>

namespace keyjoin {
namespace {

SweepIdentity Kind(const string &table) {
	const vector<string> none;
	return {JoinIdentity {TableIdentity(VersionedTable {table}), none, vector<column_t>(), none, vector<bool>(),
	                      string(), none, false, string(), none, vector<pair<idx_t, string>>(), vector<idx_t>()},
	        LookupOptions(), static_cast<const void *>(nullptr)};
}

//! The mock store gives each key its own bytes as its one row, and refuses the key `bad`.
class Sweeps : public FakeStoreTest {
protected:
	//! The keys' rows, or the error's name.
	string Ask(const vector<string> &keys, const string &kind = "kind") {
		return AskAs(*connection.context, keys, kind);
	}
	string AskAs(ClientContext &context, const vector<string> &keys, const string &kind = "kind") {
		KeyBlock block(keys.size());
		KeyIds ids;
		for (auto &key : keys) {
			ids.push_back(block.keys.Insert(key, KeyTag::Of(key)));
			block.groups.push_back(0);
			block.parameters.Finish();
		}
		MatchStore matches(context, keys.size());
		try {
			queue.Run(context, {Kind(kind), block, ids, matches}, Cancellation(),
			          std::bind_front(&Sweeps::Fetch, this));
		} catch (const NamedError &error) {
			return string(DefinitionOf(ErrorData(error))->name);
		}
		ByteBuffer rows;
		MatchStore::Cursor cursor;
		for (auto id : ids) {
			cursor.Open(matches, id);
			cursor.CopyRest(rows, 100);
		}
		return string(rows.Bytes());
	}

	//! Lets the two queue behind a running sweep, and returns their answers.
	string AskTogether(const vector<string> &first, const vector<string> &second, const string &second_kind = "kind") {
		std::future<string> answers[2];
		while_fetching = [&] {
			answers[0] = std::async([&] { return Ask(first); });
			while (queue.WaitingCount() < 1) {
				std::this_thread::yield();
			}
			answers[1] = std::async([&] { return Ask(second, second_kind); });
			while (queue.WaitingCount() < 2 && answers[1].wait_for(1ms) != std::future_status::ready) {
			}
		};
		EXPECT_EQ(Ask({"z"}), "z");
		const auto answer = answers[0].get();
		return answer + " " + answers[1].get();
	}

	void Fetch(const KeyBlock &block, const KeyIds &ids, MatchStore &matches) {
		if (block.keys[0] == "z") {
			while_fetching();
		}
		keys_fetched += ids.size();
		MatchStore::Writer writer(matches);
		for (auto id : ids) {
			if (block.keys[id] == "bad") {
				throw NamedError("LOOKUP_FAILED.BAD_REPLY", {"t", "bad"});
			}
			writer.StartRun(id, 1).Append(block.keys[id]);
			writer.Flush();
		}
	}

	SweepQueue queue {1h};
	std::function<void()> while_fetching;
	atomic<idx_t> keys_fetched = 0;
};

TEST_F(Sweeps, ALeaderWaitsForHalfOfTheOthers) {
	const Connection other(*connection.context->db);
	const SweepQueue::Notice notice(queue, Kind("kind"), *other.context);
	const SweepQueue::Notice second(queue, Kind("kind"), *other.context);
	auto first = std::async([&] { return Ask({"a", "b"}); });
	EXPECT_EQ(Ask({"b", "c"}), "bc");
	EXPECT_EQ(first.get(), "ab");
	EXPECT_EQ(keys_fetched, 3);
}

TEST_F(Sweeps, ALeaderDoesNotWaitForOtherKindsItsOwnStatementOrThoseWhoLeft) {
	const Connection other(*connection.context->db);
	const SweepQueue::Notice other_kind(queue, Kind("other"), *other.context);
	const SweepQueue::Notice own(queue, Kind("kind"), *connection.context);
	const SweepQueue::Notice staying(queue, Kind("kind"), *other.context);
	auto leaving = make_uniq<SweepQueue::Notice>(queue, Kind("kind"), *other.context);
	auto answer = std::async([&] { return Ask({"a"}); });
	leaving.reset();
	EXPECT_EQ(answer.get(), "a");
}

TEST_F(Sweeps, ALeaderWaitsForHalfOfTheBatchesThatHaveYetToStart) {
	ExpectedBatches::Of(*connection.context)->others = 3;
	auto first = std::async([&] { return Ask({"a", "b"}); });
	EXPECT_EQ(Ask({"b", "c"}), "bc");
	EXPECT_EQ(first.get(), "ab");
	EXPECT_EQ(keys_fetched, 3);
}

TEST_F(Sweeps, TheOldestBatchEndsTheWaitForThoseThatItHoldsBack) {
	const Connection oldest(*connection.context->db);
	const auto expected = ExpectedBatches::Of(*connection.context);
	expected->others = 7;
	auto later = std::async([&] { return Ask({"a"}); });
	ASSERT_EQ(later.wait_for(50ms), std::future_status::timeout);
	EXPECT_EQ(AskAs(*oldest.context, {"b"}), "b");
	// This releases the later batch too, if it arrived so late that it missed the sweep.
	expected->others = 0;
	EXPECT_EQ(later.get(), "a");
}

TEST_F(Sweeps, AFullSweepWaitsForNobody) {
	ExpectedBatches::Of(*connection.context)->others = 7;
	vector<string> keys;
	for (idx_t key = 0; key < idx_t {512} << 10; key++) {
		keys.push_back(to_string(key));
	}
	EXPECT_TRUE(Ask(keys).starts_with("0123"));
	EXPECT_EQ(keys_fetched, keys.size());
}

TEST_F(Sweeps, ThoseWhoWaitTogetherSendASharedKeyOnce) {
	EXPECT_EQ(AskTogether({"a", "b"}, {"c", "b", "a"}), "ab cba");
	EXPECT_EQ(keys_fetched, 4U);
}

TEST_F(Sweeps, DifferentQuestionsShareNothing) {
	EXPECT_EQ(AskTogether({"a", "b"}, {"b", "a"}, "other"), "ab ba");
	EXPECT_EQ(keys_fetched, 5U);
}

TEST(SweepIdentity, EveryOptionKeepsSweepsApart) {
	for (auto &name : LookupOptions::Names()) {
		const bool is_duration = name == "timeout" || name == "cache_ttl" || name == "retry_on_miss_delay";
		Options given("the test");
		given.Add(name, name == "cache_misses" || name == "preload" ? Value::BOOLEAN(true)
		                : name == "on_key_error"                    ? Value("column")
		                : is_duration                               ? Value("9s")
		                                                            : Value::BIGINT(9));
		auto other = Kind("t");
		other.options.value.Override(given);
		EXPECT_FALSE(other == Kind("t")) << name;
	}
}

TEST(SweepIdentity, AJoinThatGoesWithoutItsCacheSharesNoSweepWithOneThatUsesIt) {
	auto cached = Kind("t");
	cached.cache.value = &cached;
	EXPECT_FALSE(cached == Kind("t"));
}

TEST_F(Sweeps, TwoFunctionsWithTheSameArgumentsShareNoCache) {
	const auto score_from = [&](const string &function) {
		return Rows("SELECT score FROM events JOIN " + function + "(cache_ttl = '1h') USING (id) WHERE id = 2");
	};
	EXPECT_EQ(score_from("fake"), "30");
	store->rows[2][2] = Value::BIGINT(31);
	EXPECT_EQ(score_from("fake"), "30");
	EXPECT_EQ(score_from("other_fake"), "31");
}

TEST(SweepIdentity, CannotBeBuiltIncomplete) {
	const auto builds_from = []<class... FACTS>(const FACTS &...) {
		return requires(FACTS... facts) { SweepIdentity {facts...}; };
	};
	EXPECT_TRUE(builds_from(Kind("t").join, LookupOptions(), Kind("t").cache));
	EXPECT_FALSE(builds_from(Kind("t").join, LookupOptions()));
	EXPECT_FALSE(std::is_default_constructible_v<JoinIdentity>);
	EXPECT_FALSE(std::is_default_constructible_v<TableIdentity>);
}

TEST_F(Sweeps, NobodyFailsForAnothersKey) {
	EXPECT_EQ(AskTogether({"a"}, {"b", "bad"}), "a LOOKUP_FAILED.BAD_REPLY");
	EXPECT_EQ(AskTogether({"a", "bad"}, {"b"}), "LOOKUP_FAILED.BAD_REPLY b");
}

} // namespace
} // namespace keyjoin
