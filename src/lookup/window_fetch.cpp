#include "lookup/window_fetch.hpp"

#include "common/missed_keys.hpp"
#include "common/text.hpp"
#include "lookup/store_resources.hpp"

#include <numeric>
#include <ranges>

namespace keyjoin {

static shared_ptr<LookupCache> CacheOf(const JoinPlan &plan) {
	return plan.options.cache_ttl > 0s ? plan.table->store->Resources().CacheFor(plan.fingerprint, plan.options)
	                                   : nullptr;
}

WindowFetch::WindowFetch(ClientContext &context, const JoinPlan &plan, unique_ptr<KeyWindow> window_p, Metrics &metrics)
    : context(context), plan(plan), window(std::move(window_p)), metrics(metrics), cache(CacheOf(plan)),
      matches(context, window->keys.Count()), cancellation(context), coordinator([this] { Coordinate(); }) {
}

WindowFetch::~WindowFetch() {
	cancellation.Cancel();
	// Waking a task that was cancelled meanwhile can drop the last reference to the query's state, and so to us.
	if (coordinator.get_id() == std::this_thread::get_id()) {
		coordinator.detach();
	} else {
		coordinator.join();
	}
}

bool WindowFetch::IsComplete(const InterruptState &waiter) {
	const lock_guard<mutex> guard(lock);
	if (!has_ended) {
		waiting_task = waiter;
	} else if (failure) {
		std::rethrow_exception(failure);
	}
	return has_ended;
}

void WindowFetch::Coordinate() {
	try {
		FetchWithRetriesOnMiss(AnswerFromCache());
		NoteMissedKeys();
		if (matches.SpilledBytes() > 0) {
			metrics.Add("lookup.spilled_bytes", matches.SpilledBytes());
		}
	} catch (...) {
		failure = std::current_exception();
	}
	unique_lock<mutex> guard(lock);
	has_ended = true;
	const auto waiter = waiting_task;
	guard.unlock();
	if (waiter) {
		waiter->Callback();
	}
}

void WindowFetch::NoteMissedKeys() const {
	const auto wanted = plan.keys.empty() ? 0 : MissedKeys::Wanted(context);
	KeyIds missed;
	for (auto key = static_cast<KeyId>(window->keys.Count()); key > 0 && missed.size() < wanted; key--) {
		if (!matches.HasRows(key - 1)) {
			missed.push_back(key - 1);
		}
	}
	vector<LogicalType> types;
	for (auto &key : plan.keys) {
		types.push_back(key.input_value->return_type);
	}
	for (auto key : std::views::reverse(missed)) {
		DataChunk row;
		row.Initialize(context, types, 1);
		auto bytes = window->keys[key];
		DecodeRow(bytes, row, 0);
		// As SQL, so that stray spaces and the key's type show.
		const auto text =
		    JoinWith(row.data, ", ", [](const Vector &part) { return Excerpt(part.GetValue(0).ToSQLString()); });
		MissedKeys::Of(context)->Add(plan.table->name, types.size() > 1 ? "(" + text + ")" : text, wanted);
	}
}

KeyIds WindowFetch::AnswerFromCache() {
	KeyIds keys(window->keys.Count());
	std::iota(keys.begin(), keys.end(), 0);
	if (!cache) {
		return keys;
	}
	MatchStore::Writer writer(matches);
	std::array<string_view, 64> announced;
	const auto guard = cache->Lock();
	const auto now = Clock::now();
	const auto hits = std::erase_if(keys, [&](KeyId key) {
		if (key % announced.size() == 0) {
			for (idx_t i = 0; i < announced.size(); i++) {
				announced[i] = window->keys[static_cast<KeyId>(std::min(key + i, window->keys.Count() - 1))];
			}
			cache->Prefetch(announced);
		}
		const auto answer = cache->Find(window->keys[key], now);
		if (!answer || answer->row_count == 0) {
			return answer && plan.options.retry_on_miss == 0;
		}
		writer.StartRun(key, answer->row_count).Append(answer->rows);
		writer.FlushIfLarge();
		return true;
	});
	writer.Flush();
	metrics.Add("cache.hits", hits);
	metrics.Add("cache.misses", keys.size());
	return keys;
}

void WindowFetch::FetchWithRetriesOnMiss(KeyIds keys) {
	for (idx_t round = 0; !keys.empty() && round <= plan.options.retry_on_miss; round++) {
		if (round > 0) {
			metrics.Add("lookup.miss_retries", 1);
			cancellation.Sleep(plan.options.retry_on_miss_delay);
		}
		const auto asked_at = Clock::now();
		FetchFromStore(keys);
		Remember(keys, asked_at);
		std::erase_if(keys, [&](KeyId key) { return matches.HasRows(key); });
	}
}

void WindowFetch::FetchFromStore(KeyIds &keys) {
	// Fewer keys are answered too soon to be worth a wait, and seldom share pages.
	static constexpr idx_t FEWEST_KEYS_IN_A_SWEEP = 16384;
	auto &options = plan.options;
	if (keys.size() < FEWEST_KEYS_IN_A_SWEEP || options.max_keys_per_second > 0) {
		return RunRequests(*window, keys, matches);
	}
	const auto kind = StringUtil::Format("%d %d %s %s", options.max_keys_per_request, options.max_requests_in_flight,
	                                     JoinWith(plan.parameters, ",", [](auto &each) { return each->ToString(); }),
	                                     plan.fingerprint);
	plan.table->store->Resources().sweeps.Run(context, {kind, *window, keys, matches}, cancellation,
	                                          std::bind_front(&WindowFetch::RunRequests, this));
}

static idx_t KeysPerRequest(const JoinPlan &plan, idx_t key_count) {
	// Below this, another connection's round trip costs more than it saves.
	static constexpr idx_t WORTH_A_REQUEST = 256;
	auto &options = plan.options;
	auto most = std::min(options.max_keys_per_request, plan.keyed_scan->MaxParameterRows());
	if (options.max_keys_per_second > 0) {
		most = std::clamp<idx_t>(options.max_keys_per_second / 10, 1, most);
	}
	// Requests of equal size, in whole waves, so that the connections finish together.
	const auto waves = (key_count - 1) / (most * options.max_requests_in_flight) + 1;
	const auto even_share = (key_count - 1) / (waves * options.max_requests_in_flight) + 1;
	return plan.keyed_scan->ReadsWholeTable() ? most : std::min(most, std::max(even_share, WORTH_A_REQUEST));
}

static vector<KeyRequest> CutIntoRequests(const JoinPlan &plan, const KeyWindow &window, KeyIds &keys) {
	if (!plan.parameters.empty()) {
		SortForLocality(keys, window.parameters, plan.parameters[0]->return_type.InternalType());
	}
	const auto group_of = [&](KeyId key) {
		return window.groups[key];
	};
	if (!std::ranges::is_sorted(keys, {}, group_of)) {
		std::ranges::stable_sort(keys, {}, group_of);
	}
	vector<KeyRequest> requests;
	for (auto first = keys.begin(); first != keys.end();) {
		const auto end = std::ranges::upper_bound(first, keys.end(), group_of(*first), {}, group_of);
		const KeyRequest group(first, end);
		const auto size = group_of(*first) == FULL_SCAN_GROUP ? group.size() : KeysPerRequest(plan, group.size());
		for (idx_t offset = 0; offset < group.size(); offset += size) {
			requests.push_back(group.subspan(offset, std::min(size, group.size() - offset)));
		}
		first = end;
	}
	return requests;
}

void WindowFetch::RunRequests(const KeyWindow &source, KeyIds &keys, MatchStore &target) {
	const auto requests = CutIntoRequests(plan, source, keys);
	atomic<idx_t> next_request = 0;
	Cancellation all_requests(context);
	const std::stop_callback pass_on(cancellation.Token(), [&] { all_requests.Cancel(); });
	std::once_flag has_failed;
	std::exception_ptr first_failure;
	const auto work = [&] {
		try {
			RequestRunner runner(context, plan, source, target, metrics, all_requests);
			for (auto i = next_request++; i < requests.size(); i = next_request++) {
				all_requests.Check();
				runner.Run(requests[i]);
			}
		} catch (...) {
			std::call_once(has_failed, [&] { first_failure = std::current_exception(); });
			all_requests.Cancel();
		}
	};
	{
		vector<std::jthread> helpers;
		for (idx_t i = 1; i < std::min(requests.size(), plan.options.max_requests_in_flight); i++) {
			helpers.emplace_back(work);
		}
		work();
	}
	if (first_failure) {
		std::rethrow_exception(first_failure);
	}
}

void WindowFetch::Remember(const KeyIds &keys, Clock::time_point asked_at) {
	if (!cache) {
		return;
	}
	MatchStore::Cursor cursor;
	ByteBuffer rows;
	const auto guard = cache->Lock();
	for (auto key : keys) {
		rows.Clear();
		cursor.Open(matches, key);
		const auto row_count = cursor.CopyRest(rows, cache->MaxAnswerBytes());
		if (row_count && (*row_count > 0 || plan.options.cache_misses)) {
			cache->Insert(window->keys[key], {*row_count, rows.Bytes()}, asked_at);
		}
	}
}

} // namespace keyjoin
