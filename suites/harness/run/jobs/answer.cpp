#include "suites/harness/run/jobs/answer.hpp"

#include <exception>
#include <stdexcept>

#include "suites/harness/worker/implementation.hpp"

namespace qc {

std::string write_answer(const std::function<Json()>& respond) {
  try {
    return compact(respond());
  } catch (const Unavailable& unavailable) {
    return compact(Json{{"unavailable", unavailable.what()}});
  } catch (const std::exception& error) {
    return compact(Json{{"error", error.what()}});
  }
}

JsonView read_answer(const std::string& line) {
  JsonView answer = JsonView::parse(line, "a job's answer");
  if (answer["unavailable"].present()) throw Unavailable(answer["unavailable"].text());
  if (answer["error"].present()) throw std::runtime_error(answer["error"].text());
  return answer;
}

}  // namespace qc
