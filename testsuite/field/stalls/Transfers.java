import java.util.concurrent.CyclicBarrier;

/** Two threads that take two monitors in opposite orders. Prints when the JVM sees the deadlock. */
public class Transfers {
	static final CyclicBarrier bothHoldOne = new CyclicBarrier(2);

	static void transfer(String name, Object from, Object to) {
		new Thread(() -> {
			synchronized (from) {
				try {
					bothHoldOne.await();
				} catch (Exception error) {
					throw new IllegalStateException(error);
				}
				synchronized (to) {
					System.out.println("transferred");
				}
			}
		}, name).start();
	}

	public static void main(String[] names) throws InterruptedException {
		Object savings = new Object(), current = new Object();
		transfer(names[0], savings, current);
		transfer(names[1], current, savings);
		while (java.lang.management.ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null)
			Thread.sleep(50);
		System.out.println("deadlocked");
	}
}
