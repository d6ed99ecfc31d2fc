#pragma once

#include "planner/hints/join_strategy.hpp"
#include "planner/plan_tools.hpp"

namespace keyjoin {

//! Selects each hinted join's strategy, and hides the join from DuckDB's rules, which would reorder it or swap its
//! sides.
//!
//!   FILTER a.k = b.k AND a.x < b.x + a.y          PROJECTION
//!     CROSS_PRODUCT, BROADCAST(b)          =>       FILTER a.x < b.x + a.y
//!       a                                             ANY_JOIN FULL
//!       b                                               PINNED_SIDE a.k, INNER
//!                                                         a
//!                                                       PINNED_SIDE b.k, INNER, BROADCAST(b)
//!                                                         b
//!
//! The full join is a stand-in. DuckDB assumes nothing of its rows, and still orders the joins above and below it,
//! which it would not do around an operator of ours. DuckDB's filter pushdown runs first: it gives comma joins their
//! keys, and makes semi joins of subqueries. MARK and SINGLE joins are never moved, so they only get a PINNED_SIDE.
void PinHintedJoins(Optimizer &optimizer, PlanPtr &plan);

//! Passes its child's columns on. Its expressions are that side's keys.
class LogicalPinnedSide : public OpaqueOperator {
public:
	struct Join {
		JoinType type;
		SideHints hints;
		//! For each key.
		vector<ExpressionType> comparisons;
	};

	LogicalPinnedSide(Join join, idx_t side) : join(std::move(join)), side(side) {
	}

	string GetName() const override {
		return "PINNED_SIDE";
	}
	vector<ColumnBinding> GetColumnBindings() override {
		return children[0]->GetColumnBindings();
	}
	PhysicalOperator &CreatePlan(ClientContext &, PhysicalPlanGenerator &planner) override;

	const Join join;
	const idx_t side;

protected:
	void ResolveTypes() override {
		types = children[0]->types;
	}
};

} // namespace keyjoin
