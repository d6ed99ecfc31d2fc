#include "connectors/files/file_source.hpp"

#include "common/error.hpp"
#include "common/redact.hpp"
#include "common/warning.hpp"
#include "connectors/files/file_glob.hpp"

#include <deque>
#include <thread>

namespace keyjoin {

namespace {
struct FileBatch : StreamBatch {
	vector<ListedFile> files;
};

//! Knows files by name, so that neither the order of names nor a modification time can hide one.
//! Its offsets are {"files": {name: size, …}}.
class FileCursor : public StreamCursor {
public:
	FileCursor(ClientContext &context, const FileGlob &glob, idx_t max_files)
	    : context(context), glob(glob), max_files(max_files) {
	}

	void MarkDone(const Json &offsets) override {
		for (auto &[name, size] : offsets.at("files").items()) {
			known[UnescapeName(name)] = {size.get<idx_t>(), true};
		}
	}

	Json Snapshot() const override {
		auto files = Json::object();
		for (auto &[name, file] : known) {
			if (file.is_done) {
				files[EscapeName(name)] = file.size;
			}
		}
		return {{"files", std::move(files)}};
	}

	void EndAtCurrentInput(const Cancellation &) override {
		if (!has_end) {
			FindNewFiles();
			has_end = true;
		}
	}

	shared_ptr<StreamBatch> Next(Duration max_wait, const Cancellation &) override {
		if (backlog.empty() && !has_end) {
			std::this_thread::sleep_until(std::min(next_listing_at, Clock::now() + max_wait));
			if (Clock::now() >= next_listing_at) {
				FindNewFiles();
			}
		}
		return backlog.empty() ? nullptr : TakeBatch();
	}

	bool HasEnded() const override {
		return has_end && backlog.empty();
	}
	idx_t Backlog() const override {
		return backlog.size();
	}

private:
	struct KnownFile {
		idx_t size;
		bool is_done;
	};

	void FindNewFiles() {
		const auto start = Clock::now();
		for (auto &file : glob.List(context)) {
			auto [entry, is_new] = known.try_emplace(file.name, file.size, false);
			if (is_new) {
				backlog.push_back(std::move(file));
			} else if (entry->second.is_done && entry->second.size != file.size) {
				WarnOnce(context, file.path +
				                      " has changed since it was read, and is not read again; write a file under a "
				                      "name that starts with _ or a dot, and rename it when it is complete");
			}
		}
		// Listing a large folder should not keep an idle pipeline busy.
		static constexpr int IDLE_SHARE = 200;
		next_listing_at = Clock::now() + std::clamp<Clock::duration>((Clock::now() - start) * IDLE_SHARE, 100ms, 10s);
	}

	shared_ptr<StreamBatch> TakeBatch() {
		// A failed batch is repeated whole, and its rows are buffered for the join.
		static constexpr idx_t MAX_BATCH_BYTES = idx_t {256} << 20;
		auto batch = make_shared_ptr<FileBatch>();
		for (idx_t bytes = 0; !backlog.empty() && batch->files.size() < max_files && bytes < MAX_BATCH_BYTES;
		     backlog.pop_front()) {
			auto &file = batch->files.emplace_back(std::move(backlog.front()));
			batch->offsets["files"][EscapeName(file.name)] = file.size;
			bytes += file.size;
		}
		return batch;
	}

	ClientContext &context;
	const FileGlob &glob;
	const idx_t max_files;
	unordered_map<string, KnownFile> known;
	std::deque<ListedFile> backlog;
	bool has_end = false;
	Clock::time_point next_listing_at;
};

class FileSource : public StreamSource {
public:
	FileSource(ClientContext &context, const string &pattern, Options &options) : glob(context, pattern) {
		static constexpr idx_t DEFAULT_MAX_FILES = 1000;
		endpoint = {"files", Redact(glob.ToString())};
		backlog_unit = "files";
		columns = TakeColumns(context, options);
		max_files = options.TakeCount("max_files_per_batch", 1).value_or(DEFAULT_MAX_FILES);
		TakeBadRecordOption(options);
		auto given = TakeFormat(options, {FileFormat::JSON, FileFormat::CSV, FileFormat::PARQUET});
		given = given ? given : FormatOfPath(pattern);
		const auto sample = given && !columns.empty() ? vector<string>() : SamplePaths(context);
		given = given || sample.empty() ? given : FormatOfPath(sample[0]);
		if (!given) {
			options.RejectMissing("format");
		}
		format = *given;
		if (columns.empty() && sample.empty()) {
			throw NamedError("BAD_INPUT.NOTHING_TO_INFER_FROM", {endpoint.ToString()});
		}
		if (columns.empty()) {
			columns = InferColumns(context, format, sample);
			has_guessed_columns = format != FileFormat::PARQUET;
		}
	}

	unique_ptr<StreamCursor> OpenCursor(ClientContext &context) const override {
		return make_uniq<FileCursor>(context, glob, max_files);
	}

	vector<unique_ptr<StreamSplit>> Split(ClientContext &context, const StreamBatch &batch,
	                                      const SplitRequest &request) const override {
		vector<unique_ptr<StreamSplit>> splits;
		for (auto &file : static_cast<const FileBatch &>(batch).files) {
			SplitFile(context, *this, format, request, file, splits);
		}
		return splits;
	}

	bool WouldRead(const Endpoint &output) const override {
		return glob.Matches(output.location);
	}

private:
	vector<string> SamplePaths(ClientContext &context) const {
		static constexpr idx_t SAMPLE_FILES = 10;
		vector<string> paths;
		for (auto &file : glob.List(context)) {
			if (paths.size() < SAMPLE_FILES) {
				paths.push_back(file.path);
			}
		}
		return paths;
	}

	const FileGlob glob;
	FileFormat format;
	idx_t max_files;
};
} // namespace

shared_ptr<StreamSource> BindStreamFiles(ClientContext &context, Options &options) {
	return make_shared_ptr<FileSource>(context, options.RequireText("glob"), options);
}

} // namespace keyjoin
