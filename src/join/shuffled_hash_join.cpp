#include "join/join_probe.hpp"
#include "join/physical_hinted_join.hpp"

#include "duckdb/common/radix_partitioning.hpp"
#include "duckdb/parallel/task_scheduler.hpp"
#include "duckdb/storage/buffer_manager.hpp"

#include <list>

namespace keyjoin {

namespace {

constexpr idx_t RADIX_BITS = 4;
constexpr idx_t PARTITION_COUNT = idx_t {1} << RADIX_BITS;

//! One side's rows by the hash of their keys, which follows them as a last column.
class Partitions {
public:
	//! For one thread.
	class Writer {
	public:
		Writer(ClientContext &context, Partitions &owner)
		    : keys(context, owner.spec.keys, owner.side), rows(owner.all.CreateShared()) {
			rows->InitializeAppendState(state);
			hashed.InitializeEmpty(owner.types);
		}

		void Append(DataChunk &chunk) {
			Vector hashes(LogicalType::HASH);
			keys.Evaluate(chunk).Hash(hashes);
			for (idx_t i = 0; i < chunk.ColumnCount(); i++) {
				hashed.data[i].Reference(chunk.data[i]);
			}
			hashed.data.back().Reference(hashes);
			hashed.SetCardinality(chunk);
			rows->Append(state, hashed);
		}

	private:
		friend Partitions;

		Evaluator keys;
		unique_ptr<PartitionedColumnData> rows;
		PartitionedColumnDataAppendState state;
		DataChunk hashed;
	};

	Partitions(ClientContext &context, const JoinSpec &spec, unique_ptr<Expression> JoinCondition::*side,
	           const vector<LogicalType> &row_types)
	    : spec(spec), side(side), types(WithHash(row_types)), all(context, types, RADIX_BITS, row_types.size()) {
		// So that every partition exists, even without rows.
		NewWriter(context);
	}

	Writer &NewWriter(ClientContext &context) {
		const lock_guard<mutex> guard(lock);
		return writers.emplace_back(context, *this);
	}

	//! Ends all writers.
	void Finish() {
		const lock_guard<mutex> guard(lock);
		for (; !writers.empty(); writers.pop_front()) {
			writers.front().rows->FlushAppendState(writers.front().state);
			all.Combine(*writers.front().rows);
		}
	}

	unique_ptr<ColumnDataCollection> Take(idx_t partition) {
		Finish();
		return std::move(all.GetPartitions()[partition]);
	}

private:
	static vector<LogicalType> WithHash(vector<LogicalType> types) {
		types.emplace_back(LogicalType::HASH);
		return types;
	}

	const JoinSpec &spec;
	unique_ptr<Expression> JoinCondition::*const side;
	const vector<LogicalType> types;
	RadixPartitionedColumnData all;
	mutex lock;
	std::list<Writer> writers;
};

//! Joins one partition. Build rows that exceed the thread's memory are taken in slices, each against all probe rows.
class PartitionJoin {
public:
	PartitionJoin(ClientContext &context, const JoinSpec &spec, unique_ptr<ColumnDataCollection> probe_rows_p,
	              unique_ptr<ColumnDataCollection> build_rows_p)
	    : context(context), spec(spec), probe_rows(std::move(probe_rows_p)), build_rows(std::move(build_rows_p)),
	      matched(probe_rows->ChunkCount()) {
		hashed_chunk.Initialize(context, probe_rows->Types());
		probe_chunk.InitializeEmpty(spec.probe_types);
		build_chunk.InitializeEmpty(spec.build_types);
		HashNextSlice();
	}

	//! False at the end. `output` may stay empty before that.
	bool Emit(DataChunk &output) {
		if (probe_position < matched.size()) {
			Probe(output);
		} else if (PropagatesBuildSide(spec.type) && leftover_block < table->block_count) {
			EmitBuildRows(*table, leftover_block++, build_chunk, output);
		} else if (IsLastSlice()) {
			return false;
		} else {
			HashNextSlice();
		}
		return true;
	}

private:
	bool IsLastSlice() const {
		return slice_end == build_rows->ChunkCount();
	}

	idx_t ChunksPerSlice() const {
		static constexpr idx_t TABLE_BYTES_PER_ROW = 80;
		const auto threads = static_cast<idx_t>(TaskScheduler::GetScheduler(context).NumberOfThreads());
		const auto budget = BufferManager::GetBufferManager(context).GetMaxMemory() / 3 / threads;
		const auto chunk_bytes = build_rows->SizeInBytes() / std::max<idx_t>(build_rows->ChunkCount(), 1);
		return budget / (chunk_bytes + TABLE_BYTES_PER_ROW * STANDARD_VECTOR_SIZE) + 1;
	}

	void HashNextSlice() {
		const auto begin = std::exchange(slice_end, std::min(slice_end + ChunksPerSlice(), build_rows->ChunkCount()));
		probe.reset();
		table.reset();
		table = HashRows(context, spec, *build_rows, begin, slice_end);
		probe = make_uniq<JoinProbe>(context, *table);
		probe_position = leftover_block = 0;
	}

	void Probe(DataChunk &output) {
		if (!std::exchange(has_probe_chunk, true)) {
			hashed_chunk.Reset();
			probe_rows->FetchChunk(probe_position, hashed_chunk);
			for (idx_t i = 0; i < probe_chunk.ColumnCount(); i++) {
				probe_chunk.data[i].Reference(hashed_chunk.data[i]);
			}
			probe_chunk.SetCardinality(hashed_chunk);
		}
		if (probe->EmitPairs(probe_chunk, matched[probe_position], output)) {
			return;
		}
		if (IsLastSlice()) {
			EmitProbeRows(spec.type, probe_chunk, matched[probe_position], output);
		}
		has_probe_chunk = false;
		probe_position++;
	}

	ClientContext &context;
	const JoinSpec &spec;
	const unique_ptr<ColumnDataCollection> probe_rows;
	const unique_ptr<ColumnDataCollection> build_rows;
	//! For each probe chunk.
	vector<RowMask> matched;

	idx_t slice_end = 0;
	unique_ptr<BuildSide> table;
	unique_ptr<JoinProbe> probe;
	idx_t probe_position = 0;
	bool has_probe_chunk = false;
	idx_t leftover_block = 0;
	DataChunk hashed_chunk;
	DataChunk probe_chunk;
	DataChunk build_chunk;
};

struct ShuffleState : GlobalSinkState {
	ShuffleState(ClientContext &context, const JoinSpec &spec)
	    : probe(context, spec, &JoinCondition::left, spec.probe_types),
	      build(context, spec, &JoinCondition::right, spec.build_types) {
	}

	Partitions probe;
	Partitions build;
};

template <class STATE>
struct WriterState : STATE {
	explicit WriterState(Partitions::Writer &writer) : writer(writer) {
	}

	Partitions::Writer &writer;
};

struct PartitionQueue : GlobalSourceState {
	idx_t MaxThreads() override {
		return PARTITION_COUNT;
	}

	atomic<idx_t> next_partition = 0;
};

struct PartitionWorker : LocalSourceState {
	unique_ptr<PartitionJoin> join;
};

class PhysicalShuffledHashJoin : public PhysicalHintedJoin {
public:
	using PhysicalHintedJoin::PhysicalHintedJoin;

	unique_ptr<GlobalSinkState> GetGlobalSinkState(ClientContext &context) const override {
		return make_uniq<ShuffleState>(context, spec);
	}

	unique_ptr<LocalSinkState> GetLocalSinkState(ExecutionContext &context) const override {
		return make_uniq<WriterState<LocalSinkState>>(Shuffle().build.NewWriter(context.client));
	}

	SinkResultType Sink(ExecutionContext &, DataChunk &chunk, OperatorSinkInput &input) const override {
		input.local_state.Cast<WriterState<LocalSinkState>>().writer.Append(chunk);
		return SinkResultType::NEED_MORE_INPUT;
	}

	SinkFinalizeType Finalize(Pipeline &, Event &, ClientContext &, OperatorSinkFinalizeInput &) const override {
		Shuffle().build.Finish();
		return SinkFinalizeType::READY;
	}

	unique_ptr<OperatorState> GetOperatorState(ExecutionContext &context) const override {
		return make_uniq<WriterState<CachingOperatorState>>(Shuffle().probe.NewWriter(context.client));
	}

	bool IsSource() const override {
		return true;
	}

	unique_ptr<GlobalSourceState> GetGlobalSourceState(ClientContext &) const override {
		return make_uniq<PartitionQueue>();
	}

	unique_ptr<LocalSourceState> GetLocalSourceState(ExecutionContext &, GlobalSourceState &) const override {
		return make_uniq<PartitionWorker>();
	}

protected:
	OperatorResultType ExecuteInternal(ExecutionContext &, DataChunk &input, DataChunk &, GlobalOperatorState &,
	                                   OperatorState &state) const override {
		state.Cast<WriterState<CachingOperatorState>>().writer.Append(input);
		return OperatorResultType::NEED_MORE_INPUT;
	}

	SourceResultType GetDataInternal(ExecutionContext &context, DataChunk &chunk,
	                                 OperatorSourceInput &input) const override {
		auto &join = input.local_state.Cast<PartitionWorker>().join;
		if (join && join->Emit(chunk)) {
			return SourceResultType::HAVE_MORE_OUTPUT;
		}
		join.reset();
		const auto partition = input.global_state.Cast<PartitionQueue>().next_partition++;
		if (partition >= PARTITION_COUNT) {
			return SourceResultType::FINISHED;
		}
		join = make_uniq<PartitionJoin>(context.client, spec, Shuffle().probe.Take(partition),
		                                Shuffle().build.Take(partition));
		return SourceResultType::HAVE_MORE_OUTPUT;
	}

private:
	ShuffleState &Shuffle() const {
		return sink_state->Cast<ShuffleState>();
	}
};

} // namespace

PhysicalOperator &PlanShuffledHashJoin(PhysicalPlanGenerator &planner, LogicalOperator &op, PhysicalOperator &probe,
                                       PhysicalOperator &build, JoinSpec spec) {
	return planner.Make<PhysicalShuffledHashJoin>(op, probe, build, std::move(spec));
}

} // namespace keyjoin
