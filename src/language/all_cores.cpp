#include "language/all_cores.h"

#include <algorithm>
#include <future>
#include <thread>

namespace kvcontract {

void on_all_cores(const Library& library, std::size_t task_count, std::size_t least_per_thread,
                  const std::function<void(const Library& own, Tasks& tasks)>& work) {
  std::size_t thread_count = task_count / least_per_thread;
  if (thread_count > 1)
    thread_count = std::min<std::size_t>(thread_count, std::thread::hardware_concurrency());
  Tasks tasks(task_count);
  std::vector<std::future<void>> others;
  while (others.size() + 1 < thread_count) {
    std::unique_ptr<Library>& own = library.place_for_copy(others.size());
    others.push_back(std::async(std::launch::async, [&library, &own, &tasks, &work] {
      if (!own) own = std::make_unique<Library>(library.folders());
      work(*own, tasks);
    }));
  }
  work(library, tasks);
  for (std::future<void>& other : others) other.get();
}

}  // namespace kvcontract
