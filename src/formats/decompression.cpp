#include "formats/decompression.hpp"

#include <zlib.h>
#include <zstd.h>

namespace keyjoin {
namespace {

class Decompressor {
public:
	explicit Decompressor(ByteSource source) : source(std::move(source)) {
	}
	Decompressor(const Decompressor &) = delete;
	virtual ~Decompressor() = default;

	idx_t Read(std::span<char> output) {
		while (true) {
			if (input.empty()) {
				input = {block.data(), source(block)};
			}
			const bool has_ended = input.empty();
			if (has_ended && is_between_frames) {
				return 0;
			}
			if (const auto size = Step(output); size > 0) {
				return size;
			}
			if (has_ended && !is_between_frames) {
				throw std::runtime_error("the compressed data is cut short");
			}
		}
	}

protected:
	//! Takes from `input`, sets `is_between_frames`, and returns the bytes written.
	virtual idx_t Step(std::span<char> output) = 0;

	[[noreturn]] static void ThrowDamaged(const char *reason) {
		throw std::runtime_error(string("the compressed data is damaged (") + reason + ")");
	}

	std::span<char> input;
	bool is_between_frames = true;

private:
	const ByteSource source;
	string block = string(idx_t {64} << 10, '\0');
};

class Gunzip : public Decompressor {
public:
	explicit Gunzip(ByteSource source) : Decompressor(std::move(source)) {
		static constexpr int WITH_GZIP_HEADER = 16;
		if (inflateInit2(&stream, MAX_WBITS + WITH_GZIP_HEADER) != Z_OK) {
			throw std::bad_alloc();
		}
	}
	~Gunzip() override {
		inflateEnd(&stream);
	}

private:
	idx_t Step(std::span<char> output) override {
		stream.next_in = data_ptr_cast(input.data());
		stream.avail_in = NumericCast<uInt>(input.size());
		stream.next_out = data_ptr_cast(output.data());
		stream.avail_out = NumericCast<uInt>(output.size());
		const auto status = inflate(&stream, Z_NO_FLUSH);
		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
			ThrowDamaged(stream.msg ? stream.msg : zError(status));
		}
		input = input.last(stream.avail_in);
		is_between_frames = status == Z_STREAM_END;
		if (is_between_frames) {
			inflateReset(&stream);
		}
		return output.size() - stream.avail_out;
	}

	z_stream stream {};
};

class Unzstd : public Decompressor {
public:
	using Decompressor::Decompressor;

private:
	idx_t Step(std::span<char> output) override {
		ZSTD_inBuffer from {input.data(), input.size(), 0};
		ZSTD_outBuffer to {output.data(), output.size(), 0};
		const auto status = ZSTD_decompressStream(stream.get(), &to, &from);
		if (ZSTD_isError(status) != 0) {
			ThrowDamaged(ZSTD_getErrorName(status));
		}
		input = input.subspan(from.pos);
		is_between_frames = status == 0;
		return to.pos;
	}

	std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> stream {ZSTD_createDStream(), ZSTD_freeDStream};
};

} // namespace

bool IsCompressed(const string &path) {
	return path.ends_with(".gz") || path.ends_with(".zst");
}

ByteSource Decompressed(const string &path, ByteSource source) {
	if (!IsCompressed(path)) {
		return source;
	}
	const auto decompressor = path.ends_with(".gz")
	                              ? shared_ptr<Decompressor>(make_shared_ptr<Gunzip>(std::move(source)))
	                              : make_shared_ptr<Unzstd>(std::move(source));
	return [decompressor](std::span<char> buffer) {
		return decompressor->Read(buffer);
	};
}

} // namespace keyjoin
