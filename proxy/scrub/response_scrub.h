// Takes real keys out of everything that a bound host sends in answer to one request.
#pragma once

#include <memory>

#include "base/refusal.h"
#include "proxy/scrub/filter.h"
#include "proxy/scrub/needles.h"

namespace keymoat {

class ResponseScrub {
 public:
  explicit ResponseScrub(const Needles& needles) : needles_(needles) {}

  // Asks the origin only for what can be read.
  static void prepare(Request& request);

  static bool needs_large_decoder(const Response& response);

  void scrub_head(Response& response);

  // The body to pass on, decoded and scrubbed, trailers included. Changes `response` to match.
  OrRefusal<BodySource*> open_body(Response& response, BodySource& body);

  // Whether the body failed because it could not be read, rather than not be received.
  bool gave_up() const;
  const Hits& hits() const { return hits_; }

 private:
  OrRefusal<BodySource*> decode(Response& response, BodySource& body);

  const Needles& needles_;
  Hits hits_;
  std::vector<std::unique_ptr<BodyFilter>> filters_;
};

}  // namespace keymoat
