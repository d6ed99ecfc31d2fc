#pragma once

#include "lookup/lookup_relation.hpp"

// For a connector whose tables are calls of a function, such as lookup_redis(…).
namespace keyjoin {

//! The function also takes every lookup option. `option_names` may be given by name, or in this order by position.
//! `bind` takes those from its `Options`, and does no I/O.
void RegisterLookupFunction(ExtensionLoader &loader, const string &name, vector<string> option_names,
                            std::function<shared_ptr<LookupTable>(ClientContext &, Options &)> bind);

//! The database's store with this identity, made if need be. A query is bound anew for each micro-batch, and its
//! connections, limits and caches must outlast that. The identity holds all that `make` depends on, and is never shown.
shared_ptr<LookupStore> SharedStore(ClientContext &context, const string &identity,
                                    const std::function<shared_ptr<LookupStore>()> &make);

} // namespace keyjoin
