#include "lookup/lookup_function.hpp"

#include "common/database_state.hpp"
#include "common/table_functions.hpp"
#include "duckdb/main/extension/extension_loader.hpp"

#include <list>

namespace keyjoin {
namespace {

struct LookupFunctionInfo : TableFunctionInfo {
	vector<string> option_names;
	std::function<shared_ptr<LookupTable>(ClientContext &, Options &)> bind;
};

struct SharedStores {
	mutex lock;
	//! Most recently used first.
	std::list<pair<string, shared_ptr<LookupStore>>> stores;
};

} // namespace

static unique_ptr<FunctionData> BindLookupFunction(ClientContext &context, TableFunctionBindInput &input,
                                                   vector<LogicalType> &types, vector<string> &names) {
	auto &info = input.info->Cast<LookupFunctionInfo>();
	auto options = OptionsOfCall(input, info.option_names);
	auto table = info.bind(context, options);
	auto lookup_options = table->default_options;
	lookup_options.Override(options);
	for (auto &column : table->columns) {
		names.push_back(column.name);
		types.push_back(column.type);
	}
	return make_uniq<LookupRelation>(std::move(table), lookup_options);
}

void RegisterLookupFunction(ExtensionLoader &loader, const string &name, vector<string> option_names,
                            std::function<shared_ptr<LookupTable>(ClientContext &, Options &)> bind) {
	auto function = LookupRelationFunction(name);
	function.bind = BindLookupFunction;
	function.varargs = LogicalType::ANY;
	AcceptOptions(function, option_names);
	AcceptOptions(function, LookupOptions::Names());
	auto info = make_shared_ptr<LookupFunctionInfo>();
	info->option_names = std::move(option_names);
	info->bind = std::move(bind);
	function.function_info = std::move(info);
	loader.RegisterFunction(function);
}

shared_ptr<LookupStore> SharedStore(ClientContext &context, const string &identity,
                                    const std::function<shared_ptr<LookupStore>()> &make) {
	// Each holds idle connections, and each new password makes a new one.
	static constexpr idx_t MAX_STORES = 64;
	auto &shared = DatabaseState<SharedStores>(*context.db);
	const lock_guard<mutex> guard(shared.lock);
	auto &stores = shared.stores;
	if (auto found = std::ranges::find(stores, identity, [](auto &entry) { return entry.first; });
	    found != stores.end()) {
		stores.splice(stores.begin(), stores, found);
	} else {
		stores.emplace_front(identity, make());
		stores.resize(std::min(stores.size(), MAX_STORES));
	}
	return stores.front().second;
}

} // namespace keyjoin
