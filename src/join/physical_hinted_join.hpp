#pragma once

#include "join/join_spec.hpp"

#include "duckdb/execution/operator/join/physical_join.hpp"
#include "duckdb/execution/physical_plan_generator.hpp"

namespace keyjoin {

//! A join of ours between two plans. It is a sink for the build side, an operator on the probe side, and then a source.
class PhysicalHintedJoin : public PhysicalJoin {
public:
	PhysicalHintedJoin(PhysicalPlan &physical_plan, LogicalOperator &op, PhysicalOperator &probe,
	                   PhysicalOperator &build, JoinSpec spec_p)
	    : PhysicalJoin(physical_plan, op, PhysicalOperatorType::EXTENSION, spec_p.type, op.estimated_cardinality),
	      spec(std::move(spec_p)) {
		children.push_back(probe);
		children.push_back(build);
	}

	string GetName() const override {
		return spec.name;
	}
	InsertionOrderPreservingMap<string> ParamsToString() const override {
		return spec.description;
	}
	bool IsSink() const override {
		return true;
	}
	bool ParallelSink() const override {
		return true;
	}
	bool ParallelOperator() const override {
		return true;
	}
	bool ParallelSource() const override {
		return true;
	}

protected:
	const JoinSpec spec;
};

// In each of these, `op` gives the output's types.

//! One table of the build side that all threads probe: a hash table, or without keys a nested loop.
PhysicalOperator &PlanSharedTableJoin(PhysicalPlanGenerator &planner, LogicalOperator &op, PhysicalOperator &probe,
                                      PhysicalOperator &build, JoinSpec spec);

//! Sorts both sides with DuckDB's external sort, and merges them. Each thread merges its own share of the probe side.
PhysicalOperator &PlanSortMergeJoin(PhysicalPlanGenerator &planner, LogicalOperator &op, PhysicalOperator &probe,
                                    PhysicalOperator &build, JoinSpec spec);

//! Cuts both sides into radix partitions, which may spill. Then each thread joins one partition at a time.
PhysicalOperator &PlanShuffledHashJoin(PhysicalPlanGenerator &planner, LogicalOperator &op, PhysicalOperator &probe,
                                       PhysicalOperator &build, JoinSpec spec);

} // namespace keyjoin
