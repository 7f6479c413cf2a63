/* Reusing the connections to one server. */
#include "store/shared/client.h"

#include "sync/lock.h"

/* While requests overlap, as in a warm-up, more connections stay open than afterwards. */
enum { MAX_IDLE = 4, MAX_IDLE_WHILE_BUSY = 16 };

static hk_connection *connection_at(hk_list *link) {
  return HK_CONTAINER(link, hk_connection, link);
}

static void move_to(hk_list *list, hk_list *link) {
  hk_list_remove(link);
  hk_list_append(list, link);
}

void hk_pool_init(hk_pool *pool, void (*destroy)(hk_connection *),
                  void (*disown)(hk_connection *)) {
  *pool = (hk_pool){.destroy = destroy, .disown = disown};
  hk_list_init(&pool->idle);
  hk_list_init(&pool->busy);
}

hk_connection *hk_pool_take(hk_pool *pool) {
  hk_lock();
  hk_connection *newest = hk_list_is_empty(&pool->idle) ? NULL : connection_at(pool->idle.prev);
  if (newest)
    move_to(&pool->busy, &newest->link);
  hk_unlock();
  return newest;
}

void hk_pool_add(hk_pool *pool, hk_connection *connection) {
  hk_lock();
  hk_list_append(&pool->busy, &connection->link);
  hk_unlock();
}

static void destroy_all(const hk_pool *pool, hk_list *connections) {
  HK_LIST_FOR_EACH (link, connections) {
    hk_list_remove(link);
    pool->destroy(connection_at(link));
  }
}

/* A connection leaves the pool before it is closed. Otherwise a forked child might close whatever
 * got its descriptor's number next. */
void hk_pool_give_back(hk_pool *pool, hk_connection *connection, bool is_usable) {
  hk_list closing;
  hk_list_init(&closing);
  hk_lock();
  move_to(is_usable ? &pool->idle : &closing, &connection->link);
  size_t idle = 0, most = hk_list_is_empty(&pool->busy) ? MAX_IDLE : MAX_IDLE_WHILE_BUSY;
  HK_LIST_FOR_EACH (link, &pool->idle)
    idle++;
  for (; idle > most; idle--)
    move_to(&closing, pool->idle.next);
  hk_unlock();
  destroy_all(pool, &closing);
}

void hk_pool_close(hk_pool *pool) {
  destroy_all(pool, &pool->idle);
}

static void disown_all(const hk_pool *pool, hk_list *connections) {
  HK_LIST_FOR_EACH (link, connections) {
    hk_list_remove(link);
    pool->disown(connection_at(link));
  }
}

void hk_pool_after_fork(hk_pool *pool) {
  HK_ASSERT_LOCKED();
  disown_all(pool, &pool->idle);
  disown_all(pool, &pool->busy);
}
