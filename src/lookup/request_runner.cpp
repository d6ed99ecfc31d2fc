#include "lookup/request_runner.hpp"

#include "common/error.hpp"
#include "common/warning.hpp"
#include "lookup/store_resources.hpp"

namespace keyjoin {

RequestRunner::RequestRunner(ClientContext &context, const JoinPlan &plan, const KeyWindow &window, MatchStore &matches,
                             Metrics &metrics, const Cancellation &cancellation)
    : context(context), plan(plan), window(window), matches(matches), metrics(metrics), cancellation(cancellation),
      stored_keys(context, plan.keys, &JoinKey::stored_value), stored_condition(context, plan.stored_condition),
      writer(matches), is_wanted(window.keys.Count()) {
	if (!plan.kept_types.empty()) {
		kept.InitializeEmpty(plan.kept_types);
	}
}

void RequestRunner::Run(KeyRequest request) {
	const bool is_full_scan = window.groups[request[0]] == FULL_SCAN_GROUP;
	DataChunk parameters;
	if (!is_full_scan) {
		DecodeParameters(request, parameters);
	} else if (!plan.full_scan) {
		throw NamedError("LOOKUP_FAILED.NEEDS_SCAN", {plan.table->name, plan.full_scan_reason});
	} else if (plan.warns_of_full_scan) {
		WarnOnce(context, "reading all of " + plan.table->name + ", because " + plan.full_scan_reason);
	}
	const auto start_afresh = [&] {
		for (auto key : request) {
			is_wanted[key] = true;
			matches.Forget(key);
		}
		match_count = 0;
		return true;
	};
	const auto consume = [&](DataChunk &page) {
		metrics.Add("lookup.rows", page.size());
		FindMatches(page);
		if (!page_matches.empty()) {
			StoreMatches(page, match_count > request.size());
		}
		// Leaving a reply costs its connection, which is worth it only if much more may follow.
		if (plan.NeedsOnlyExistence() && match_count == request.size() && page.size() == STANDARD_VECTOR_SIZE &&
		    request.size() < STANDARD_VECTOR_SIZE) {
			throw EveryKeyFound();
		}
	};
	start_afresh();
	try {
		plan.table->store->Resources().WithReader({.subject = plan.table->name,
		                                           .options = plan.options,
		                                           .cancellation = cancellation,
		                                           .metrics = metrics,
		                                           .key_count = parameters.size(),
		                                           .prepare_retry = start_afresh},
		                                          [&](LookupReader &reader, Deadline &deadline) {
			                                          metrics.Add("lookup.requests", 1);
			                                          metrics.Add("lookup.keys", parameters.size());
			                                          (is_full_scan ? plan.full_scan : plan.keyed_scan)
			                                              ->Fetch(context, reader, parameters, deadline, metrics,
			                                                      consume);
		                                          });
	} catch (const EveryKeyFound &) {
		metrics.Add("lookup.replies_cut_short", 1);
	}
	for (auto key : request) {
		is_wanted[key] = false;
	}
}

void RequestRunner::DecodeParameters(KeyRequest request, DataChunk &parameters) const {
	vector<LogicalType> types;
	for (auto &parameter : plan.parameters) {
		types.push_back(parameter->return_type);
	}
	parameters.Initialize(context, types, std::max<idx_t>(request.size(), STANDARD_VECTOR_SIZE));
	parameters.SetCardinality(request.size());
	// The keys lie scattered. Finding them all first lets the processor's cache misses overlap.
	unsafe_vector<string_view> rows(request.size());
	for (idx_t row = 0; row < request.size(); row++) {
		rows[row] = window.parameters[request[row]];
		__builtin_prefetch(rows[row].data());
	}
	for (idx_t row = 0; row < request.size(); row++) {
		DecodeRow(rows[row], parameters, row);
	}
}

void RequestRunner::FindMatches(DataChunk &page) {
	page_matches.clear();
	// The condition goes first, as in an ordinary join: it may guard a key's cast against values that it cannot take.
	const auto passed = stored_condition.Test(page);
	if (plan.stored_condition) {
		SelectionVector selection(STANDARD_VECTOR_SIZE);
		idx_t count = 0;
		for (idx_t row = 0; row < page.size(); row++) {
			selection.set_index(count, row);
			count += passed[row] ? 1 : 0;
		}
		page.Slice(selection, count);
	}
	if (page.size() == 0) {
		return;
	}
	page_keys.Encode(RowEncoder(stored_keys.Evaluate(page), RowEncoder::CANONICAL), page.size());
	page_keys.Prefetch(window.keys);
	for (uint32_t row = 0; row < page.size(); row++) {
		const auto key = page_keys.FindIn(window.keys, row);
		if (key != NO_KEY && is_wanted[key]) {
			page_matches.push_back({key, row});
			is_wanted[key] = !plan.NeedsOnlyExistence();
		}
	}
	match_count += page_matches.size();
}

void RequestRunner::StoreMatches(DataChunk &page, bool keys_repeat) {
	if (!plan.kept_columns.empty()) {
		kept.ReferenceColumns(page, plan.kept_columns);
	}
	const RowEncoder encoder(kept, RowEncoder::EXACT);
	// Long runs take less memory, and fewer reads once spilled.
	if (keys_repeat) {
		std::ranges::sort(page_matches);
	}
	for (auto first = page_matches.begin(); first != page_matches.end();) {
		const auto end = std::find_if(first, page_matches.end(), [&](Match match) { return match.key != first->key; });
		for (auto &run = writer.StartRun(first->key, static_cast<uint32_t>(end - first)); first != end; first++) {
			encoder.Encode(first->row, run);
		}
	}
	writer.Flush();
}

} // namespace keyjoin
