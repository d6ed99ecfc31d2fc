#include "planner/self_join/rewrite_self_joins.hpp"

#include "duckdb/main/config.hpp"
#include "duckdb/main/extension/extension_loader.hpp"
#include "duckdb/optimizer/optimizer.hpp"
#include "duckdb/planner/logical_operator_deep_copy.hpp"
#include "planner/self_join/push_outer_keys.hpp"
#include "planner/self_join/self_join.hpp"

namespace keyjoin {

static constexpr const char *REWRITE_SETTING = "rewrite_self_join_inequality";

void RegisterSelfJoinSetting(ExtensionLoader &loader) {
	DBConfig::GetConfig(loader.GetDatabaseInstance())
	    .AddExtensionOption(REWRITE_SETTING, "Turn an inequality self-join in an IN subquery into an aggregate",
	                        LogicalType::BOOLEAN, Value::BOOLEAN(false));
}

namespace {

//! What the IN wants of an operator in its subquery.
struct Demand {
	void Read(const Expression &expression) {
		ForEachColumn(expression, [&](auto &column) { read.insert(column.binding); });
	}

	void Compare(const Expression &expression, idx_t condition) {
		if (const auto *column = dynamic_cast<const BoundColumnRefExpression *>(&expression)) {
			compared.emplace(column->binding, condition);
		}
	}

	//! Whether there was more to learn.
	bool CompareEqualColumns(const Expressions &conditions) {
		const auto count_before = compared.size();
		for (auto &condition : conditions) {
			if (condition->GetExpressionType() == ExpressionType::COMPARE_EQUAL) {
				auto &equality = condition->Cast<BoundComparisonExpression>();
				CompareAlike(*equality.left, *equality.right);
				CompareAlike(*equality.right, *equality.left);
			}
		}
		return compared.size() > count_before;
	}

	void CompareAlike(const Expression &known, const Expression &other) {
		const auto *column = dynamic_cast<const BoundColumnRefExpression *>(&known);
		if (column && compared.contains(column->binding)) {
			Compare(other, compared.at(column->binding));
		}
	}

	column_binding_set_t read;
	//! The columns that must equal the outer side of one of the IN's conditions, with that condition's position.
	column_binding_map_t<idx_t> compared;
};

//! The inner joins and filters beneath one projection, as a list. The plan is untouched until `Rebuild`.
struct JoinList {
	void Collect(PlanPtr &op) {
		if (op->type != LogicalOperatorType::LOGICAL_FILTER && !IsJoin(*op)) {
			return relations.push_back(&op);
		}
		AddConjuncts(conditions, IsJoin(*op) ? CopyJoinConditions(*op) : CopyAll(op->expressions));
		for (auto &child : op->children) {
			Collect(child);
		}
	}

	PlanPtr Rebuild() {
		PlanPtr joined;
		for (auto *relation : relations) {
			joined =
			    joined ? make_uniq<LogicalCrossProduct>(std::move(joined), std::move(*relation)) : std::move(*relation);
		}
		return Filtered(std::move(joined), std::move(conditions));
	}

	vector<PlanPtr *> relations;
	Expressions conditions;
};

class SubqueryRewriter {
public:
	SubqueryRewriter(Binder &binder, const PlainPlans &plain) : binder(binder), plain(plain) {
	}

	bool Rewrite(PlanPtr &op, const Demand &demand) {
		if (auto *definition = plain.DefinitionOfCte(*op)) {
			// Other uses of the CTE may need its pairs, so this one gets a copy.
			auto copy =
			    Renumbered(LogicalOperatorDeepCopy(binder, nullptr).DeepCopy(*definition), op->GetTableIndex()[0]);
			const bool has_changed = Rewrite(copy, demand);
			op = has_changed ? std::move(copy) : std::move(op);
			return has_changed;
		}
		if (op->type == LogicalOperatorType::LOGICAL_MATERIALIZED_CTE) {
			return Rewrite(op->children[1], demand);
		}
		return op->type == LogicalOperatorType::LOGICAL_PROJECTION &&
		       RewriteBelow(op->Cast<LogicalProjection>(), demand);
	}

	vector<KeyedAggregate> aggregates;

private:
	static Demand DemandBelow(const LogicalProjection &projection, const Demand &above) {
		Demand below;
		for (idx_t i = 0; i < projection.expressions.size(); i++) {
			const ColumnBinding column(projection.table_index, i);
			if (above.read.contains(column)) {
				below.Read(*projection.expressions[i]);
			}
			if (above.compared.contains(column)) {
				below.Compare(*projection.expressions[i], above.compared.at(column));
			}
		}
		return below;
	}

	bool RewriteBelow(LogicalProjection &projection, const Demand &above) {
		JoinList joins;
		joins.Collect(projection.children[0]);
		const auto count_before = joins.relations.size();
		while (ReplaceOnePair(projection, joins, DemandBelow(projection, above))) {
		}
		auto demand = DemandBelow(projection, above);
		for (auto &condition : joins.conditions) {
			demand.Read(*condition);
		}
		while (demand.CompareEqualColumns(joins.conditions)) {
		}
		bool has_changed = false;
		for (auto *relation : joins.relations) {
			// The list holds no filters but those above our aggregates.
			if ((*relation)->type == LogicalOperatorType::LOGICAL_FILTER) {
				NoteAggregate((*relation)->children[0]->Cast<LogicalAggregate>(), demand);
			} else {
				has_changed |= Rewrite(*relation, demand);
			}
		}
		if (joins.relations.size() == count_before) {
			return has_changed;
		}
		projection.children[0] = joins.Rebuild();
		return true;
	}

	bool ReplaceOnePair(LogicalProjection &projection, JoinList &joins, const Demand &demand) {
		const auto as_scan = [&](PlanPtr *relation) {
			return (*relation)->type == LogicalOperatorType::LOGICAL_FILTER ? std::nullopt : plain.AsScan(*relation);
		};
		for (auto first = joins.relations.begin(); first != joins.relations.end(); first++) {
			for (auto second = first + 1; second != joins.relations.end(); second++) {
				auto left = as_scan(*first);
				auto right = as_scan(*second);
				auto pair = left && right
				                ? SelfJoin::Match(std::move(*left), std::move(*right), joins.conditions, demand.read)
				                : std::nullopt;
				if (!pair) {
					continue;
				}
				**first = pair->Aggregate(binder);
				joins.relations.erase(second);
				TakeIf(joins.conditions, [&](auto &condition) { return pair->Covers(condition); });
				for (auto *expressions : {&joins.conditions, &projection.expressions}) {
					std::ranges::for_each(*expressions, [&](auto &expression) { pair->Redirect(expression); });
				}
				return true;
			}
		}
		return false;
	}

	void NoteAggregate(LogicalAggregate &aggregate, const Demand &demand) {
		KeyedAggregate keyed {aggregate};
		for (idx_t group = 0; group < aggregate.groups.size(); group++) {
			if (const ColumnBinding column(aggregate.group_index, group); demand.compared.contains(column)) {
				keyed.conditions_by_group.emplace(group, demand.compared.at(column));
			}
		}
		if (!keyed.conditions_by_group.empty()) {
			aggregates.push_back(std::move(keyed));
		}
	}

	Binder &binder;
	const PlainPlans &plain;
};

} // namespace

static vector<KeyedAggregate> RewriteInSubquery(Binder &binder, const PlainPlans &plain, LogicalComparisonJoin &join) {
	Demand demand;
	for (idx_t i = 0; i < join.conditions.size(); i++) {
		if (join.conditions[i].comparison != ExpressionType::COMPARE_EQUAL) {
			return {};
		}
		demand.Read(*join.conditions[i].right);
		demand.Compare(*join.conditions[i].right, i);
	}
	SubqueryRewriter rewriter(binder, plain);
	if (plain.IsPlain(*join.children[1])) {
		rewriter.Rewrite(join.children[1], demand);
	}
	return rewriter.aggregates;
}

void RewriteSelfJoins(Optimizer &optimizer, PlanPtr &plan) {
	if (Value on; !optimizer.context.TryGetCurrentSetting(REWRITE_SETTING, on) || on != Value::BOOLEAN(true)) {
		return;
	}
	const PlainPlans plain(optimizer.context, *plan);
	AggregatesByMark aggregates;
	ForEachOperator(*plan, [&](LogicalOperator &op) {
		if (IsUncorrelatedMarkJoin(op)) {
			auto &join = op.Cast<LogicalComparisonJoin>();
			aggregates[join.mark_index] = RewriteInSubquery(optimizer.binder, plain, join);
		}
	});
	PushOuterKeys(optimizer, plan, aggregates);
}

} // namespace keyjoin
