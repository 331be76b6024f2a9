#include "suites/harness/run/jobs/answer.hpp"

#include <exception>
#include <stdexcept>

#include "suites/harness/worker/implementation.hpp"

namespace qc {

std::string write_answer(const std::function<JsonValue()>& respond) {
  try {
    return respond().compact();
  } catch (const Unavailable& unavailable) {
    return JsonValue::object({{"unavailable", unavailable.what()}}).compact();
  } catch (const std::exception& error) {
    return JsonValue::object({{"error", error.what()}}).compact();
  }
}

JsonView read_answer(const std::string& line) {
  JsonView answer = JsonView::parse(line, "a job's answer");
  if (answer["unavailable"].present()) throw Unavailable(answer["unavailable"].text());
  if (answer["error"].present()) throw std::runtime_error(answer["error"].text());
  return answer;
}

}  // namespace qc
