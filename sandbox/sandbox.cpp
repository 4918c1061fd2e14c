#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/process.h"
#include "sandbox/launcher/launcher.h"
#include "sandbox/spec/backend.h"
#include "sandbox/spec/messages.h"

namespace keymoat::inline sandbox {
namespace {

[[noreturn]] void throw_failure(const std::optional<Envelope>& message) {
  if (holds<msg::TimedOut>(message))
    throw Failure("limits.time ran out before the sandbox had started");
  const auto failed = unpack<msg::Failed>(message);
  throw Failure(failed ? failed->why : "the sandbox ended unexpectedly");
}

template <class Message>
std::optional<Envelope> expect(Channel& channel) {
  std::optional<Envelope> reply = channel.receive();
  if (!holds<Message>(reply)) throw_failure(reply);
  return reply;
}

SandboxEvent next_event_from(Channel& channel) {
  using Event = SandboxEvent::Kind;
  std::optional<Envelope> message = channel.receive();
  if (!message) return {Event::gone};
  if (holds<msg::TimedOut>(message)) return {Event::timed_out};
  if (holds<msg::Stopped>(message)) return {Event::stopped};
  if (holds<msg::Connected>(message))
    return {Event::connected, 0, message->fds.empty() ? Fd() : std::move(message->fds[0])};
  const auto exited = unpack<msg::Exited>(message);
  if (!exited) throw_failure(message);
  return {Event::exited, exited->status, {}, exited->out_of_memory};
}

}  // namespace

void Process::signal(int signal) {
  const std::lock_guard lock(sending_);
  tell(channel_, msg::Signal{signal});
}

SandboxEvent Process::next_event() { return next_event_from(channel_); }

Sandbox::Sandbox() {
  auto [ours, theirs] = socket_pair();
  channel_ = Channel(std::move(ours));
  const Fd null(check(::open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  auto [reader, reader_server] = socket_pair();
  reader_ = std::move(reader);
  auto [guard, guards] = socket_pair();
  guard_ = Channel(std::move(guard));
  Program program = launcher_program();
  program.fds = {null.get(),   null.get(),          null.get(),
                 theirs.get(), reader_server.get(), guards.get()};
  launcher_ = must(spawn(program));
}

Sandbox::~Sandbox() {
  close_channels();
  wait_for(launcher_);
}

void Sandbox::close_channels() {
  channel_ = Channel(Fd());
  guard_ = Channel(Fd());
  reader_.reset();
}

void Sandbox::request_survey(const SurveyRequest& request) {
  expects_prints_ = request.has_keys;
  tell(guard_, request);
}

void Sandbox::send_key_prints(const std::vector<KeyPrint>& prints) {
  if (expects_prints_) tell(guard_, prints);
}

Survey Sandbox::take_survey() {
  Survey survey = *unpack<Survey>(expect<Survey>(guard_));
  guard_pid_ = survey.guard;
  expects_report_ = guard_pid_ != 0;
  return survey;
}

WaysOut Sandbox::find_ways_out(const SharedPlaces& places) {
  tell(guard_, places);
  return *unpack<WaysOut>(expect<WaysOut>(guard_));
}

std::vector<pid_t> Sandbox::helpers() {
  if (init_pid_ < 0) init_pid_ = unpack<msg::Forked>(expect<msg::Forked>(channel_))->init;
  return {launcher_, guard_pid_, init_pid_};
}

Report Sandbox::end() {
  ::shutdown(channel_.fd(), SHUT_RDWR);
  ::shutdown(guard_.fd(), SHUT_WR);
  if (!std::exchange(expects_report_, false)) return {};
  const std::optional<Envelope> reply = guard_.receive();
  if (auto report = unpack<Report>(reply)) return std::move(*report);
  const auto failed = unpack<msg::Failed>(reply);
  return {.failure = "the workspace was not checked for files that the host would run (" +
                     (failed ? failed->why : "its guard has gone") +
                     "); run keymoat there again before you use it"};
}

void Sandbox::start_building(const SandboxSpec& spec, Fd lease) {
  has_guest_ = backend_for(spec).has_guest;
  helpers();
  socket_count_ = spec.network.sockets.size();
  tell(channel_, spec, attached(std::move(lease)));
}

void Sandbox::use_cgroups(const Strings& folders) { tell(channel_, msg::JoinCgroups{folders}); }

Sandbox::Built Sandbox::finish_building(const WatchRequest& watch) {
  std::optional<Envelope> listening = expect<msg::Listening>(channel_);
  const std::vector<size_t> places = unpack<msg::Listening>(listening).value().places;
  std::vector<Fd> sockets(socket_count_);
  for (size_t i = 0; i < places.size(); ++i)
    sockets.at(places[i]) = std::move(listening->fds.at(i));
  std::vector<Fd> probes = std::move(expect<msg::Built>(channel_)->fds);
  system_calls_ = duplicate(probes.at(0).get());
  std::vector<Fd> watched;
  for (const size_t probe : {2, 3}) watched.push_back(duplicate(probes.at(probe).get()));
  if (expects_report_ && !tell(guard_, watch, watched))
    throw Failure("the workspace's guard has gone");
  return {std::move(sockets),
          {std::move(probes.at(0)), std::move(probes.at(1)), std::move(probes.at(2)),
           std::move(probes.at(3)), std::move(reader_)}};
}

bool Sandbox::wait_until_ready() {
  if (!has_guest_) return true;
  const std::optional<Envelope> reply = channel_.receive();
  if (!holds<msg::Ready>(reply) && !holds<msg::TimedOut>(reply)) throw_failure(reply);
  return holds<msg::Ready>(reply);
}

std::unique_ptr<Process> Sandbox::start(const Command& command, StandardFds fds,
                                        const std::function<void(Fd)>& connect) {
  msg::Start order{command};
  std::vector<Fd> given;
  for (size_t number = 0; number < fds.size(); ++number) {
    if (!fds[number]) continue;
    order.streams.push_back(number);
    given.push_back(std::move(fds[number]));
  }
  auto [ours, theirs] = socket_pair();
  auto process = std::make_unique<Process>(std::move(ours));
  given.push_back(std::move(theirs));
  {
    const std::lock_guard lock(sending_);
    tell(channel_, order, given);
  }
  given.clear();
  std::vector<Fd> terminal = std::move(expect<msg::Started>(process->channel_)->fds);
  if (terminal.empty()) return process;
  connect(std::move(terminal[0]));
  tell(process->channel_, msg::TerminalReady{});
  return process;
}

void Sandbox::connect_inside(uint16_t port) {
  const std::lock_guard lock(sending_);
  tell(channel_, msg::Connect{port});
}

void Sandbox::signal_everything(int signal) {
  const std::lock_guard lock(sending_);
  tell(channel_, msg::Signal{signal});
}

SandboxEvent Sandbox::next_event() { return next_event_from(channel_); }

}  // namespace keymoat::inline sandbox
