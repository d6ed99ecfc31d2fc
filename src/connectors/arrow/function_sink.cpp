// A sink that hands each batch to a function of the program that loaded the extension, as Arrow data. The program
// sets one receiver with keyjoin_set_batch_receiver, and names its functions in SQL as 'function://<key>'. So SQL never
// holds a pointer.

#include "base/error.hpp"
#include "base/text.hpp"
#include "connectors/connectors.hpp"
#include "contracts/sink.hpp"
#include "duckdb/common/arrow/arrow_appender.hpp"
#include "duckdb/common/arrow/result_arrow_wrapper.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/main/materialized_query_result.hpp"

namespace keyjoin {

//! May take the stream over. It returns false if the function failed, after writing why into `reason`.
using BatchReceiver = bool (*)(const char *key, ArrowArrayStream *rows, uint64_t batch, char *reason,
                               size_t reason_size);

static atomic<BatchReceiver> batch_receiver = nullptr;
static constexpr string_view FUNCTION_SCHEME = "function://";

//! DuckDB's export to Arrow drops a time's offset, wraps the largest numbers, and gives the others as its own bytes.
static LogicalType WithoutLossInArrow(const LogicalType &type) {
	using enum LogicalTypeId;
	return type.id() == TIME_TZ || type.id() == UHUGEINT || type.id() == BIT || type.id() == BIGNUM
	           ? LogicalType::VARCHAR
	           : type;
}

//! An Arrow array holds at most 2 GiB of text, so wide rows go in shorter arrays. The margin is for uneven ones.
static idx_t RowsPerArray(const ColumnDataCollection &rows) {
	static constexpr idx_t MAX_ROWS = 122880;
	static constexpr idx_t USUAL_BYTES = idx_t {64} << 20;
	return std::clamp<idx_t>(rows.Count() / (1 + rows.SizeInBytes() / USUAL_BYTES), 1, MAX_ROWS);
}

//! An array without a `release` function, as Arrow marks the end, once all rows are out.
static ArrowArray NextArray(ResultArrowArrayStreamWrapper &rows) {
	auto &scan = *rows.scan_state;
	ArrowAppender array(scan.Types(), rows.batch_size, rows.result->client_properties, rows.extension_types);
	while (array.RowCount() < rows.batch_size) {
		if (ErrorData error; scan.RemainingInChunk() == 0 && !scan.LoadNextChunk(error)) {
			error.Throw();
		}
		if (scan.ChunkIsEmpty()) {
			break;
		}
		const auto count = std::min(scan.RemainingInChunk(), rows.batch_size - array.RowCount());
		DataChunk piece;
		piece.InitializeEmpty(scan.Types());
		piece.Reference(scan.CurrentChunk());
		if (count < piece.size()) {
			piece.Slice(scan.CurrentOffset(), count);
			piece.Flatten();
		}
		array.Append(piece, 0, count, count);
		scan.IncreaseOffset(count);
	}
	return array.RowCount() > 0 ? array.Finalize() : ArrowArray {};
}

//! Takes the place of DuckDB's `get_next`, which has two faults. It writes past a union's buffers when an array starts
//! within a chunk. And it lets exceptions out, which would unwind through the receiver's C frames.
static int GetNextArray(ArrowArrayStream *stream, ArrowArray *next) {
	auto &rows = *static_cast<ResultArrowArrayStreamWrapper *>(stream->private_data);
	try {
		*next = NextArray(rows);
		return 0;
	} catch (const std::exception &error) {
		rows.last_error = ErrorData(error);
		return EIO;
	}
}

namespace {
class FunctionCall : public StagedOutput {
public:
	FunctionCall(const string &key, idx_t batch, unique_ptr<MaterializedQueryResult> rows)
	    : key(key), batch(batch), rows(std::move(rows)) {
	}

	Prepared Prepare(const Cancellation &) override {
		return Prepared::NEEDS_COMMIT;
	}

	bool TryCommit(const Cancellation &) override {
		const auto rows_per_array = RowsPerArray(rows->Collection());
		// The stream owns its wrapper, and deletes it when it is released.
		auto *wrapper = make_uniq<ResultArrowArrayStreamWrapper>(std::move(rows), rows_per_array).release();
		ArrowArrayStreamWrapper stream;
		stream.arrow_array_stream = wrapper->stream;
		stream.arrow_array_stream.get_next = GetNextArray;
		std::array<char, 4096> reason {};
		if (!batch_receiver.load()(key.c_str(), &stream.arrow_array_stream, batch, reason.data(), reason.size() - 1)) {
			throw NamedError("SINK.FUNCTION_FAILED", {to_string(batch), ValidUtf8(reason.data())});
		}
		return true;
	}

private:
	const string &key;
	const idx_t batch;
	unique_ptr<MaterializedQueryResult> rows;
};

class FunctionSink : public Sink {
public:
	FunctionSink(ClientContext &context, string key, const SinkQuery &query)
	    : key(std::move(key)), properties(context.GetClientProperties()) {
		for (auto &[name, type] : query.columns) {
			names.push_back(name);
			const auto exact = TypeVisitor::VisitReplace(type, WithoutLossInArrow);
			const auto column = SinkQuery::ColumnSql(name);
			input.expressions.push_back((exact == type ? column : "CAST(" + column + " AS " + exact.ToString() + ")") +
			                            " AS " + QuoteIdentifier(name));
		}
		// The key is left out, as it differs from run to run.
		endpoint = example_output = {"function", ""};
		needs_checkpoint = false;
		needs_same_input_again = true;
	}

	unique_ptr<StagedOutput> Stage(idx_t batch, BatchRows &rows) override {
		auto collected = rows.Collect();
		const auto row_count = collected->Count();
		auto call = make_uniq<FunctionCall>(key, batch,
		                                    make_uniq<MaterializedQueryResult>(StatementType::SELECT_STATEMENT,
		                                                                       StatementProperties(), names,
		                                                                       std::move(collected), properties));
		call->row_count = row_count;
		return call;
	}

private:
	const string key;
	vector<string> names;
	const ClientProperties properties;
};
} // namespace

void RegisterFunctionSink(ExtensionLoader &loader) {
	RegisterSink(
	    loader,
	    {[](ClientContext &, const SinkTarget &target) {
		     return batch_receiver.load() && target.location.starts_with(FUNCTION_SCHEME);
	     },
	     [](ClientContext &context, const SinkTarget &target, Options &, const SinkQuery &query) -> unique_ptr<Sink> {
		     return make_uniq<FunctionSink>(context, target.location.substr(FUNCTION_SCHEME.size()), query);
	     }});
}

} // namespace keyjoin

extern "C" DUCKDB_EXTENSION_API void
keyjoin_set_batch_receiver(keyjoin::BatchReceiver receiver) { // NOLINT(readability-identifier-naming)
	keyjoin::batch_receiver = receiver;
}
