// Two threads sleep on one of the driver's events, as they do when ROCr destroys a queue. It is set once.

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "hip.h"

// As in kfd_ioctl.h, which needs libdrm's headers.
struct Create { unsigned long page; unsigned trigger, type, resets_itself, node, id, slot; };
struct Set { unsigned id, padding; };
struct Awaited { unsigned long age, data[4]; unsigned id, padding; };
struct Wait { Awaited *events; unsigned count, needs_all, milliseconds, result; };

int driver;
Create created = {.resets_itself = 1};

void *sleep_on_event(void *) {
  Awaited event = {.id = created.id};
  Wait wait = {.events = &event, .count = 1, .milliseconds = ~0u};
  OK(ioctl(driver, _IOWR('K', 0x0c, Wait), &wait));
  return nullptr;
}

int main() {
  // A hang ends the program.
  alarm(60);
  driver = open("/dev/kfd", O_RDWR);
  OK(ioctl(driver, _IOWR('K', 0x08, Create), &created));
  pthread_t threads[2];
  for (pthread_t &thread : threads) OK(pthread_create(&thread, nullptr, sleep_on_event, nullptr));
  Set set = {created.id};
  OK(ioctl(driver, _IOW('K', 0x0a, Set), &set));
  for (pthread_t thread : threads) OK(pthread_join(thread, nullptr));

  // The event has reset itself, but its age tells a later waiter that it was set.
  Awaited event = {.age = 1, .id = created.id};
  for (unsigned timed_out = 0; timed_out < 2; timed_out++) {
    Wait wait = {.events = &event, .count = 1};
    OK(ioctl(driver, _IOWR('K', 0x0c, Wait), &wait));
    EQUAL(wait.result, timed_out);
    EQUAL(event.age, 2);
  }
  puts("awake");
}
