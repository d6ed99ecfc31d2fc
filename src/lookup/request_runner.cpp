#include "lookup/request_runner.hpp"

#include "common/error.hpp"
#include "common/warning.hpp"
#include "lookup/store_resources.hpp"

namespace keyjoin {

RequestRunner::RequestRunner(ClientContext &context, const JoinPlan &plan, const KeyWindow &window, MatchStore &matches,
                             Metrics &metrics, const Cancellation &cancellation)
    : context(context), plan(plan), window(window), matches(matches), metrics(metrics), cancellation(cancellation),
      stored_keys(context, plan.keys, &JoinKey::stored_value), stored_condition(context, plan.stored_condition),
      writer(matches), is_requested(window.keys.Count()) {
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
			is_requested[key] = true;
			matches.Forget(key);
		}
		keys_found = 0;
		return true;
	};
	const auto consume = [&](DataChunk &page) {
		metrics.Add("lookup.rows", page.size());
		FindMatches(page);
		StoreMatches(page);
		// Leaving a reply costs its connection, which is worth it only if much more may follow.
		if (plan.NeedsOnlyExistence() && keys_found == request.size() && page.size() == STANDARD_VECTOR_SIZE &&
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
			                                              ->Fetch(reader, parameters, deadline, metrics, consume);
		                                          });
	} catch (const EveryKeyFound &) {
		metrics.Add("lookup.replies_cut_short", 1);
	}
	for (auto key : request) {
		is_requested[key] = false;
	}
}

void RequestRunner::DecodeParameters(KeyRequest request, DataChunk &parameters) const {
	vector<LogicalType> types;
	for (auto &parameter : plan.parameters) {
		types.push_back(parameter->return_type);
	}
	parameters.Initialize(context, types, std::max<idx_t>(request.size(), STANDARD_VECTOR_SIZE));
	parameters.SetCardinality(request.size());
	for (idx_t row = 0; row < request.size(); row++) {
		auto bytes = window.parameters[request[row]];
		DecodeRow(bytes, parameters, row);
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
	const RowEncoder encoder(stored_keys.Evaluate(page), RowEncoder::CANONICAL);
	for (uint32_t row = 0; row < page.size(); row++) {
		buffer.Clear();
		encoder.Encode(row, buffer);
		const auto key = window.keys.Find(buffer.Bytes());
		if (key != NO_KEY && is_requested[key]) {
			page_matches.push_back({key, row});
		}
	}
}

void RequestRunner::StoreMatches(DataChunk &page) {
	if (page_matches.empty()) {
		return;
	}
	if (!plan.kept_columns.empty()) {
		kept.ReferenceColumns(page, plan.kept_columns);
	}
	const RowEncoder encoder(kept, RowEncoder::EXACT);
	std::ranges::sort(page_matches);
	for (auto first = page_matches.begin(); first != page_matches.end();) {
		const auto key = first->key;
		const auto end = std::find_if(first, page_matches.end(), [&](Match match) { return match.key != key; });
		const bool is_first_run = !matches.HasRows(key);
		keys_found += is_first_run ? 1 : 0;
		if (is_first_run || !plan.NeedsOnlyExistence()) {
			buffer.Clear();
			std::for_each(first, end, [&](Match match) { encoder.Encode(match.row, buffer); });
			writer.AddRun(key, static_cast<uint32_t>(end - first), buffer.Bytes());
		}
		first = end;
	}
	writer.Flush();
}

} // namespace keyjoin
