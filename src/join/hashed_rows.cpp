#include "join/build_side.hpp"
#include "rows/key_table.hpp"

#include "duckdb/storage/buffer_manager.hpp"

#include <numeric>

namespace keyjoin {

namespace {

//! The rows lie in one long chunk, of which output is a slice. `order` lists them key by key.
class HashedRows : public BuildSide {
public:
	HashedRows(ClientContext &context, const JoinSpec &spec, const ColumnDataCollection &source, idx_t begin, idx_t end)
	    : BuildSide(spec, end - begin), keys(0) {
		rows.Initialize(BufferAllocator::Get(context), spec.build_types,
		                std::max<idx_t>(block_count, 1) * STANDARD_VECTOR_SIZE);
		DataChunk chunk;
		chunk.Initialize(context, source.Types());
		auto key_values = spec.BuildKeys(context);
		ChunkKeys chunk_keys;
		unsafe_vector<KeyId> row_keys;
		for (auto block = begin; block < end; block++) {
			chunk.Reset();
			source.FetchChunk(block, chunk);
			for (idx_t i = 0; i < rows.ColumnCount(); i++) {
				VectorOperations::Copy(chunk.data[i], rows.data[i], chunk.size(), 0, row_keys.size());
			}
			chunk_keys.Encode(RowEncoder(key_values.Evaluate(chunk), RowEncoder::CANONICAL), chunk.size());
			for (idx_t row = 0; row < chunk.size(); row++) {
				row_keys.push_back(chunk_keys.InsertInto(keys, row));
			}
		}
		rows.SetCardinality(row_keys.size());
		OrderByKey(row_keys);
	}

	unique_ptr<CandidateFinder> NewFinder(ClientContext &context) override;

	void Fetch(idx_t block, DataChunk &target) override {
		const auto first = std::min(block * STANDARD_VECTOR_SIZE, rows.size());
		const auto count = std::min<idx_t>(rows.size() - first, STANDARD_VECTOR_SIZE);
		target.Slice(rows, SelectionVector(first, count), count);
	}

	DataChunk rows;
	KeyTable keys;
	SelectionVector order;
	//! Key i has the positions from `starts[i]` to `starts[i + 1]`.
	unsafe_vector<sel_t> starts;

private:
	void OrderByKey(const unsafe_vector<KeyId> &row_keys) {
		starts.resize(keys.Count() + 1);
		for (auto key : row_keys) {
			starts[key]++;
		}
		std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
		order.Initialize(row_keys.size());
		for (auto row = row_keys.size(); row-- > 0;) {
			order.set_index(--starts[row_keys[row]], row);
		}
	}
};

class HashFinder : public CandidateFinder {
public:
	HashFinder(ClientContext &context, HashedRows &table) : table(table), key_values(table.spec.ProbeKeys(context)) {
	}

	void Start(DataChunk &probe) override {
		auto &values = key_values.Evaluate(probe);
		unmatchable = table.spec.Unmatchable(values);
		chunk_keys.Encode(RowEncoder(values, RowEncoder::CANONICAL), probe.size());
		unanswered_count = static_cast<sel_t>(probe.size());
	}

	bool Next(Candidates &candidates) override {
		candidates.rows = table.rows;
		candidates.matched = table.MatchedFlags(0);
		candidates.order.Initialize(table.order);
		candidates.probe_rows = {0, unanswered_count};
		for (idx_t row = 0; row < unanswered_count; row++) {
			const auto key = unmatchable[row] ? NO_KEY : chunk_keys.FindIn(table.keys, row);
			candidates.ranges[row] =
			    key == NO_KEY ? Candidates::Range {0, 0} : Candidates::Range {table.starts[key], table.starts[key + 1]};
		}
		return std::exchange(unanswered_count, 0) > 0;
	}

private:
	HashedRows &table;
	Evaluator key_values;
	ChunkKeys chunk_keys;
	RowMask unmatchable;
	sel_t unanswered_count = 0;
};

unique_ptr<CandidateFinder> HashedRows::NewFinder(ClientContext &context) {
	return make_uniq<HashFinder>(context, *this);
}

} // namespace

unique_ptr<BuildSide> HashRows(ClientContext &context, const JoinSpec &spec, const ColumnDataCollection &rows,
                               idx_t begin, idx_t end) {
	return make_uniq<HashedRows>(context, spec, rows, begin, end);
}

} // namespace keyjoin
