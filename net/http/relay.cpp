#include "net/http/relay.h"

namespace keymoat::inline net {

Async<RelayEnd> relay(BodySource& from, BodySink& to, IdleTimer& idle, const Meter& meter,
                      EditTrailers edit) {
  for (;;) {
    const Result<BodyChunk> chunk = from.take();
    if (!chunk || !meter(chunk->data.size())) {
      // The caller now cancels the other direction, which must first send what it has taken.
      if (has_ready_work()) co_await Sleep(Duration(0));
      if (chunk) co_return RelayEnd{RelayEnd::Kind::over_cap};
      co_return RelayEnd{RelayEnd::Kind::source_failed, chunk.error().message};
    }
    to.put(chunk->data);
    if (chunk->last && edit) edit(from.trailers());
    if (chunk->last) to.finish(from.trailers());
    co_await InStep();
    const bool sent = co_await to.flush();
    if (!sent) co_return RelayEnd{RelayEnd::Kind::sink_failed};
    if (chunk->last) co_return RelayEnd{RelayEnd::Kind::complete};
    co_await from.more();
    idle.touch();
  }
}

}  // namespace keymoat::inline net
