#include "join/join_probe.hpp"
#include "join/physical_hinted_join.hpp"

#include "duckdb/common/types/batched_data_collection.hpp"
#include "duckdb/execution/operator/order/physical_order.hpp"

#include <numeric>

namespace keyjoin {

namespace {

template <class STATE>
struct CollectedRows : STATE {
	CollectedRows(ClientContext &context, const JoinSpec &spec)
	    : rows(context, spec.build_types, ColumnDataAllocatorType::BUFFER_MANAGER_ALLOCATOR) {
	}

	BatchedDataCollection rows;
};

struct BuildState : CollectedRows<GlobalSinkState> {
	using CollectedRows::CollectedRows;

	atomic<idx_t> started_threads = 0;
	unique_ptr<BuildSide> side;
};

struct LocalBuildState : CollectedRows<LocalSinkState> {
	using CollectedRows::CollectedRows;

	//! Stands in for the batch index where order does not matter.
	idx_t thread_number = 0;
};

struct ProbeState : CachingOperatorState {
	ProbeState(ClientContext &context, BuildSide &side) : probe(context, side) {
	}

	JoinProbe probe;
	RowMask matched;
};

struct LeftoverState : GlobalSourceState {
	idx_t MaxThreads() override {
		return NumericLimits<int32_t>::Maximum();
	}

	atomic<idx_t> next_block = 0;
};

struct LocalLeftoverState : LocalSourceState {
	DataChunk rows;
};

//! Collects the whole build side, and joins each probe chunk as it passes.
class PhysicalStreamingProbeJoin : public PhysicalHintedJoin {
public:
	PhysicalStreamingProbeJoin(PhysicalPlan &physical_plan, LogicalOperator &op, PhysicalOperator &probe,
	                           PhysicalOperator &build, JoinSpec spec, bool is_sorted)
	    : PhysicalHintedJoin(physical_plan, op, probe, build, std::move(spec)), is_sorted(is_sorted) {
	}

	OperatorPartitionInfo RequiredPartitionInfo() const override {
		return is_sorted ? OperatorPartitionInfo::BatchIndex() : OperatorPartitionInfo::NoPartitionInfo();
	}

	unique_ptr<GlobalSinkState> GetGlobalSinkState(ClientContext &context) const override {
		return make_uniq<BuildState>(context, spec);
	}

	unique_ptr<LocalSinkState> GetLocalSinkState(ExecutionContext &context) const override {
		auto local = make_uniq<LocalBuildState>(context.client, spec);
		local->thread_number = sink_state->Cast<BuildState>().started_threads++;
		return local;
	}

	SinkResultType Sink(ExecutionContext &, DataChunk &chunk, OperatorSinkInput &input) const override {
		auto &local = input.local_state.Cast<LocalBuildState>();
		local.rows.Append(chunk, is_sorted ? local.partition_info.batch_index.GetIndex() : local.thread_number);
		return SinkResultType::NEED_MORE_INPUT;
	}

	SinkCombineResultType Combine(ExecutionContext &, OperatorSinkCombineInput &input) const override {
		auto &global = input.global_state.Cast<BuildState>();
		const auto guard = global.Lock();
		global.rows.Merge(input.local_state.Cast<LocalBuildState>().rows);
		return SinkCombineResultType::FINISHED;
	}

	SinkFinalizeType Finalize(Pipeline &, Event &, ClientContext &context,
	                          OperatorSinkFinalizeInput &input) const override {
		auto &global = input.global_state.Cast<BuildState>();
		auto rows = global.rows.FetchCollection();
		if (is_sorted) {
			global.side = make_uniq<SortedRows>(spec, std::move(rows));
		} else if (spec.keys.empty()) {
			global.side = make_uniq<LoopedRows>(spec, std::move(rows));
		} else {
			global.side = HashRows(context, spec, *rows, 0, rows->ChunkCount());
		}
		return global.side->block_count == 0 && EmptyResultIfRHSIsEmpty() ? SinkFinalizeType::NO_OUTPUT_POSSIBLE
		                                                                  : SinkFinalizeType::READY;
	}

	unique_ptr<OperatorState> GetOperatorState(ExecutionContext &context) const override {
		return make_uniq<ProbeState>(context.client, Side());
	}

	bool IsSource() const override {
		return PropagatesBuildSide(join_type);
	}

	unique_ptr<GlobalSourceState> GetGlobalSourceState(ClientContext &) const override {
		return make_uniq<LeftoverState>();
	}

	unique_ptr<LocalSourceState> GetLocalSourceState(ExecutionContext &context, GlobalSourceState &) const override {
		auto local = make_uniq<LocalLeftoverState>();
		local->rows.Initialize(context.client, spec.build_types);
		return local;
	}

protected:
	OperatorResultType ExecuteInternal(ExecutionContext &, DataChunk &input, DataChunk &chunk, GlobalOperatorState &,
	                                   OperatorState &state_p) const override {
		auto &state = state_p.Cast<ProbeState>();
		if (state.probe.EmitPairs(input, state.matched, chunk)) {
			return OperatorResultType::HAVE_MORE_OUTPUT;
		}
		EmitProbeRows(join_type, input, std::exchange(state.matched, {}), chunk);
		return OperatorResultType::NEED_MORE_INPUT;
	}

	SourceResultType GetDataInternal(ExecutionContext &, DataChunk &chunk, OperatorSourceInput &input) const override {
		const auto block = input.global_state.Cast<LeftoverState>().next_block++;
		if (block >= Side().block_count) {
			return SourceResultType::FINISHED;
		}
		EmitBuildRows(Side(), block, input.local_state.Cast<LocalLeftoverState>().rows, chunk);
		return SourceResultType::HAVE_MORE_OUTPUT;
	}

private:
	BuildSide &Side() const {
		return *sink_state->Cast<BuildState>().side;
	}

	const bool is_sorted;
};

} // namespace

PhysicalOperator &PlanSharedTableJoin(PhysicalPlanGenerator &planner, LogicalOperator &op, PhysicalOperator &probe,
                                      PhysicalOperator &build, JoinSpec spec) {
	return planner.Make<PhysicalStreamingProbeJoin>(op, probe, build, std::move(spec), false);
}

static PhysicalOperator &SortedBy(PhysicalPlanGenerator &planner, PhysicalOperator &input, const JoinSpec &spec,
                                  unique_ptr<Expression> JoinCondition::*side) {
	vector<BoundOrderByNode> orders;
	for (auto &key : spec.keys) {
		orders.emplace_back(SortedRows::ORDER, SortedRows::NULL_ORDER, (key.*side)->Copy());
	}
	vector<idx_t> columns(input.types.size());
	std::iota(columns.begin(), columns.end(), 0);
	auto &sort =
	    planner.Make<PhysicalOrder>(input.types, std::move(orders), std::move(columns), input.estimated_cardinality);
	sort.children.push_back(input);
	return sort;
}

PhysicalOperator &PlanSortMergeJoin(PhysicalPlanGenerator &planner, LogicalOperator &op, PhysicalOperator &probe,
                                    PhysicalOperator &build, JoinSpec spec) {
	auto &sorted_probe = SortedBy(planner, probe, spec, &JoinCondition::left);
	auto &sorted_build = SortedBy(planner, build, spec, &JoinCondition::right);
	return planner.Make<PhysicalStreamingProbeJoin>(op, sorted_probe, sorted_build, std::move(spec), true);
}

} // namespace keyjoin
