#pragma once

#include "lookup/join_plan.hpp"

namespace keyjoin {

//! Every fact that decides which bytes a join keeps for a key. Joins share a cache only if all of them agree.
string JoinFingerprint(ClientContext &context, const JoinPlan &plan, const LookupOffer &offer);

} // namespace keyjoin
