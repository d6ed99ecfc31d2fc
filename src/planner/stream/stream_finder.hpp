#pragma once

#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Tells which parts of one plan read a stream, directly or through a CTE.
class StreamFinder {
public:
	explicit StreamFinder(LogicalOperator &plan);

	bool IsStreaming(LogicalOperator &op) const;

private:
	void FindStreamingCtes(LogicalOperator &op);

	TableSet streaming_ctes;
};

} // namespace keyjoin
