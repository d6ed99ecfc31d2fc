#include "common/error.hpp"
#include "common/external_access.hpp"
#include "connectors/files/file_source.hpp"
#include "connectors/files/standard_input.hpp"
#include "connectors/files/text_split.hpp"

namespace keyjoin {

namespace {
struct StdinBatch : StreamBatch {
	//! For CSV, each batch starts with the header again.
	string text;
	idx_t lines_before = 0;
};

class StdinCursor : public StreamCursor {
public:
	explicit StdinCursor(bool is_csv) : is_csv(is_csv) {
		StandardInput::Get().Claim();
	}

	//! A later run reads another pipe, so offsets only inform.
	void MarkDone(const Json &) override {
	}
	Json Snapshot() const override {
		return {{"lines", lines_taken}};
	}
	//! A pipe's current input is all that it will ever carry.
	void EndAtCurrentInput(const Cancellation &) override {
	}

	shared_ptr<StreamBatch> Next(Duration max_wait, const Cancellation &) override {
		const auto records = StandardInput::Get().Take(is_csv, max_wait);
		if (records.empty()) {
			return nullptr;
		}
		auto batch = make_shared_ptr<StdinBatch>();
		batch->text = header + records;
		batch->lines_before = lines_taken - LineCount(header);
		lines_taken += LineCount(records);
		batch->offsets = Snapshot();
		if (is_csv && header.empty()) {
			header = records.substr(0, StandardInput::FirstCsvRecordSize(records));
		}
		return batch;
	}

	bool HasEnded() const override {
		return StandardInput::Get().HasEnded();
	}
	idx_t Backlog() const override {
		return 0;
	}

private:
	static idx_t LineCount(string_view text) {
		return static_cast<idx_t>(std::ranges::count(text, '\n'));
	}

	const bool is_csv;
	string header;
	idx_t lines_taken = 0;
};

class StdinSplit : public TextSplit {
public:
	StdinSplit(ClientContext &context, const StreamSource &source, FileFormat format, const SplitRequest &request,
	           const StdinBatch &batch)
	    : TextSplit(context, source, format, request, "standard input"), batch(batch) {
	}

private:
	LineReader OpenLines() override {
		return {[unread = string_view(batch.text)](std::span<char> buffer) mutable {
			        const auto size = unread.copy(buffer.data(), buffer.size());
			        unread.remove_prefix(size);
			        return size;
		        },
		        true};
	}
	idx_t LinesBefore() override {
		return batch.lines_before;
	}

	const StdinBatch &batch;
};

class StdinSource : public StreamSource {
public:
	StdinSource(ClientContext &context, Options &options)
	    : format(TakeFormat(options, {FileFormat::JSON, FileFormat::CSV}).value_or(FileFormat::JSON)) {
		RequireExternalAccess(context, "/dev/stdin");
		endpoint = {"stdin", ""};
		is_replayable = false;
		columns = TakeColumns(context, options);
		TakeBadRecordOption(options);
		if (columns.empty()) {
			const auto sample = StandardInput::Get().Peek(context, format == FileFormat::CSV);
			if (sample.empty()) {
				throw NamedError("BAD_INPUT.NOTHING_TO_INFER_FROM", {"standard input"});
			}
			const auto file = LocalFile::Temporary(context);
			file.WriteAt(0, sample);
			columns = InferColumns(context, format, {file.ReopenPath()});
			has_guessed_columns = true;
		}
	}

	unique_ptr<StreamCursor> OpenCursor(ClientContext &) const override {
		return make_uniq<StdinCursor>(format == FileFormat::CSV);
	}

	vector<unique_ptr<StreamSplit>> Split(ClientContext &context, const StreamBatch &batch,
	                                      const SplitRequest &request) const override {
		vector<unique_ptr<StreamSplit>> splits;
		splits.push_back(
		    make_uniq<StdinSplit>(context, *this, format, request, static_cast<const StdinBatch &>(batch)));
		return splits;
	}

private:
	const FileFormat format;
};
} // namespace

shared_ptr<StreamSource> BindStreamStdin(ClientContext &context, Options &options) {
	return make_shared_ptr<StdinSource>(context, options);
}

} // namespace keyjoin
